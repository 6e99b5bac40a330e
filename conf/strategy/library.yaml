# NCCL or Gloo, through torch.distributed
name: library
