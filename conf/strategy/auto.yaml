# nccl on NVIDIA GPUs, and library elsewhere
name: auto
