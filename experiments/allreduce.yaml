# @package _global_
description: Four all-reduce strategies, and the winner at each size
operation: all_reduce
sweeper:
  params:
    strategy: naive,ring,all2all,fused
