# @package _global_
description: Bandwidth between each ordered pair of ranks, as a heat map
operation: device_to_device
sweep:
  sizes: 256MiB
  cpu_sizes: 16MiB
