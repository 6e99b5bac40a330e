# @package _global_
description: Scattered blocks, as of a KV cache. The fastest mode, and the fewest multiprocessors
gpus: 1
sizes: 64MiB
block_size: 4KiB..1MiB
share_workers: true
sweeper:
  params:
    operation: host_to_device,device_to_host
parts:
  # The link's own rate.
  - {transfer: pinned, block_size: null}
  # Without a GPU, `auto` copies the blocks within host memory. With one, it is `kernel`.
  - sweeper: {params: {transfer: [auto, pinned, batch, tma], overlap: [null, matmul]}}
  - block_size: 4KiB
    sweeper: {params: {transfer: [kernel, tma], sms: [1, 2, 3, 4, 8, 12], overlap: [null, matmul]}}
