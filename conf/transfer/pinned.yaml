# DMA from page-locked host memory; between GPUs, a bounce through it
name: pinned
