# A DGX-1 with eight V100, in a hybrid cube mesh of NVLinks
# The rates are those of microsoft/msccl-tools. The latency is nominal.
gpus: 8
gb_s: 25 # one NVLink
latency_us: 1
links:
  # The first four GPUs
  - {between: [0, 1], gb_s: 50}
  - {between: [1, 3], gb_s: 50}
  - {between: [2, 3], gb_s: 50}
  - {between: [0, 2]}
  - {between: [0, 3]}
  - {between: [1, 2]}
  # The other four
  - {between: [4, 5], gb_s: 50}
  - {between: [5, 7], gb_s: 50}
  - {between: [6, 7], gb_s: 50}
  - {between: [4, 6]}
  - {between: [4, 7]}
  - {between: [5, 6]}
  # Between the two
  - {between: [0, 4], gb_s: 50}
  - {between: [2, 6], gb_s: 50}
  - {between: [1, 5]}
  - {between: [3, 7]}
