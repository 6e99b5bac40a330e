# DMA between GPUs, or within one
name: peer
