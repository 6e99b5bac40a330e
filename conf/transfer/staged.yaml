# ordinary host memory, piped through pinned buffers by several threads
name: staged
