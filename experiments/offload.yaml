# @package _global_
description: The size from which the GPU pays for its transfers
defaults:
  - override /timing: call
sweeper:
  params:
    operation: axpy,matmul
