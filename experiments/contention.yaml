# @package _global_
description: Copies alone, both ways at once and on all GPUs at once
sweep:
  sizes: 256MiB
  cpu_sizes: 16MiB
parts:
  - sweeper:
      params:
        operation: host_to_device,device_to_host
        variant: alone,bidirectional,all
  - operation: device_to_device
    sweeper:
      params:
        variant: alone,bidirectional,all_to_one,one_to_all
