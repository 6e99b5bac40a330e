# ranks in host memory
name: cpu
