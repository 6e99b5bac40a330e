# @package _global_
description: Seven collectives, as a ring, through torch.distributed and by NCCL directly
sweep:
  sizes: 4KiB..256MiB
  cpu_sizes: [4KiB, 64KiB, 1MiB, 16MiB]
  factor: 16
sweeper:
  params:
    operation: all_reduce,all_gather,reduce_scatter,broadcast,reduce,all_to_all,sendrecv
    strategy: ring,library,auto
