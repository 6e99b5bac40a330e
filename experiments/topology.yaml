# @package _global_
description: A searched schedule beside the ring and the library, each against the bound of topology=
operation: all_gather
sweep:
  sizes: [4KiB, 64KiB, 1MiB, 16MiB, 256MiB, 1GiB]
  cpu_sizes: [4KiB, 64KiB, 1MiB, 16MiB]
sweeper:
  params:
    strategy: ring,search,library
