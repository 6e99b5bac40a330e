# a GPU for each rank, or a refusal
name: cuda
