experiment: preset
operation: all_reduce
variant: null
gpus: 2
sizes: [4096, 1048576]
n: null
dtype: float32
reduce_op: sum
root: 0
src: null
dst: null
streams: 1
threads: null
numa_node: null
graph: null
tf32: false
function: null
refine: 2
env: {}
timeout: 120.0
repeats: 1
out: o
resume: false
report: false
figure: {}
figures:
- {x: size_bytes, y: busbw_gb_s, series: strategy, name: declared}
straggler: {rank: null, delay: 0.0}
device: {name: auto, separate: false}
sweep:
  name: default
  sizes: [1024, 4096, 16384, 65536, 262144, 1048576, 4194304, 16777216, 67108864,
    268435456, 1073741824]
  cpu_sizes: [1024, 4096, 16384, 65536, 262144, 1048576, 4194304, 16777216, 67108864]
  factor: 4.0
transfer: {name: auto}
executor: {name: auto}
timing: {name: call, warmup: null, iterations: null, samples: 5, budget: 0.3, spread: 0.02,
  flush_l2: false}
jobs:
- strategy: {name: ring}
- strategy: {name: library}
