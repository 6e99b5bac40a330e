# @package _global_
description: Host to host by the CPU and through the GPUs, and which is fastest
defaults:
  - override /timing: call
operation: memcpy
sizes: 96MiB
parts:
  - sweeper:
      params:
        variant: cpu,cpu_threads
  - {variant: gpu, transfer: pinned, gpus: 1, sweeper: {params: {streams: [1, 2, 4, 8, 16, 32]}}}
  - {variant: gpu, gpus: 1, sweeper: {params: {transfer: [kernel, batch]}}}
  # Split over all the GPUs there are.
  - {variant: gpu, transfer: pinned, streams: 4}
  - {variant: gpu, transfer: kernel}
