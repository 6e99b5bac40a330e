# @package _global_
description: Bandwidth and latency against size, for each mode and direction
gpus: 1
parts:
  - sweeper:
      params:
        operation: host_to_device,device_to_host
        transfer: pageable,pinned,registered,staged,kernel
  - operation: device_local
    sweeper:
      params:
        transfer: peer,kernel
