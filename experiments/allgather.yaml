# @package _global_
description: Each rank holds its slice of one matrix, and all must end with the whole
operation: all_gather
sweeper:
  params:
    strategy: naive,ring,halving_doubling,library
