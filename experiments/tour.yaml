# @package _global_
description: Two devices, step by step, from the first synchronisation to the results
defaults:
  - override /timing: call
operation: tour
sweep:
  sizes: 1GiB
  cpu_sizes: 64MiB
