# @package _global_
description: How much of a copy or a collective a matrix product hides
overlap: matmul
sweep:
  sizes: [1MiB, 16MiB, 256MiB]
  cpu_sizes: [64KiB, 4MiB]
parts:
  - {operation: host_to_device}
  - {operation: device_local, transfer: kernel}
  - {operation: all_reduce, strategy: auto}
