# DMA from ordinary host memory; between GPUs, a bounce through it
name: pageable
