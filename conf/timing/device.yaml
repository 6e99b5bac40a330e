# CUDA events behind a gate that hides launch cost (as nvbandwidth)
name: device
