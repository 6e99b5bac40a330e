# piped through a few pinned buffers: from ordinary host memory by threads, or between GPUs
name: staged
