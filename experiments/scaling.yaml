# @package _global_
description: A ring all-reduce against the number of ranks
operation: all_reduce
sweep:
  sizes: [64KiB, 4MiB, 256MiB]
  cpu_sizes: [64KiB, 1MiB, 16MiB]
sweeper:
  params:
    gpus: 2,4,8
