# the GPU's own loads and stores
name: kernel
