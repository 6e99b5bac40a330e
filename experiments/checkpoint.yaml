# @package _global_
description: The fastest way to load a checkpoint, from the page cache and from the disk
gpus: 1
sweep: {sizes: 2GiB, cpu_sizes: 256MiB}
parts:
  - {operation: file_to_device, sweeper: {params: {cache: [warm, cold]}}}
  # What the disk and the link give at best.
  - {operation: disk_read}
  - {operation: host_to_device, transfer: pinned, sizes: 256MiB}
