# @package _global_
description: A preset that uses each part of the format
defaults:
  - override /timing: call
sizes: [4KiB, 1MiB]
gpus: 2
figures:
  - {x: size_bytes, y: busbw_gb_s, series: strategy, name: declared}
parts:
  - experiment: ring
    timing: {samples: 5}
    hydra: {sweeper: {params: {strategy: "ring,library"}}}
