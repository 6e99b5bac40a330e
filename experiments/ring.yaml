# @package _global_
description: A ring all-reduce over a size sweep
defaults:
  - override /strategy: ring
operation: all_reduce
