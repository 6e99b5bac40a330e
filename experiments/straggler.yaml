# @package _global_
description: One rank arrives late and everyone pays; the measurements name it
defaults:
  - override /strategy: library
  - override /timing: call
operation: all_reduce
sizes: 1MiB
straggler:
  delay: 0.02
timing:
  samples: 20
