# one step: read a chunk everywhere, write it everywhere
name: fused
