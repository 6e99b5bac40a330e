description: Collectives and a copy, as the last release without operation_family saved them
device: cpu
gpus: 2
threads: 1
sizes: [4KiB, 64KiB]
timing: {samples: 3}
tags: {driver: "580"}
expect: [{max: {time_s: 10}}]
figures: [{x: operation, y: algbw}]
parts:
  - {strategy: ring}
  - {operation: memcpy}
