# DMA, with one call to cudaMemcpyBatchAsync for all of a copy's blocks
name: batch
