# pin, copy and unpin in each call; between GPUs, a bounce through that memory
name: registered
