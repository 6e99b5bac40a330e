# a process per rank, buffers mapped into each other (shared memory, CUDA IPC)
name: mapped
