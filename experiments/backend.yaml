# @package _global_
description: Our collectives beside torch.distributed's, a process a rank, for runner.backend
device: {mps: true}
sweep:
  sizes: 4KiB..64MiB
  cpu_sizes: 4KiB..16MiB
timing:
  budget: 0.15
sweeper:
  params:
    operation: [all_reduce, all_gather, reduce_scatter]
parts:
  - executor: mapped
    sweeper: {params: {strategy: [naive, fused, ring]}}
  - strategy: library
