# @package _global_
description: NCCL's algorithms and protocols, which to export, and a tuner file that chooses by size
strategy: nccl
tuner_file: true
env: {NCCL_ALGO: null, NCCL_PROTO: null}
sweep:
  sizes: 1KiB..1GiB
timing:
  budget: 0.15
# Each first value is NCCL's own choice. The algorithms without protocols have only Simple.
parts:
  - sweeper:
      params:
        operation: all_reduce,all_gather,reduce_scatter,broadcast,reduce
        env.NCCL_PROTO: [null, LL, LL128, Simple]
  - operation: all_reduce
    sweeper:
      params:
        env.NCCL_ALGO: Ring,Tree
        env.NCCL_PROTO: [null, LL, LL128, Simple]
  - operation: all_reduce
    sweeper:
      params:
        env.NCCL_ALGO: NVLS,NVLSTree,CollNetDirect,CollNetChain
  - sweeper:
      params:
        operation: all_gather,reduce_scatter
        env.NCCL_ALGO: Ring,PAT,NVLS,CollNetDirect
  # A job can export an algorithm only with Ring or Tree to fall back on, so those lists run too.
  - operation: all_reduce
    sweeper:
      params:
        env.NCCL_ALGO: ["Ring,Tree", "NVLS,NVLSTree,Ring", "NVLS,NVLSTree,Tree", "CollNetDirect,CollNetChain,Ring"]
  - sweeper:
      params:
        operation: all_gather,reduce_scatter
        env.NCCL_ALGO: ["PAT,Ring", "NVLS,Ring"]
