variant: null
launch: auto
gpus: 2
src: null
dst: null
streams: 1
dtype: float32
reduce_op: sum
skew: null
matrix: null
overlap: null
group: all
in_place: null
buffers: plain
graph: null
threads: 1
tf32: false
root: 0
numa_node: null
trace: null
experiment: preset
sizes: [4096, 65536]
n: null
function: null
refine: 2
env: {}
tags:
  driver: '580'
timeout: 120.0
check_every: null
group_size: null
rounds: null
retest: 0
repeats: 1
duration: null
expect:
- max:
    time_s: 10
verdict: false
objective: null
out: out
resume: false
report: false
figure: {}
figures:
- x: operation
  y: algbw
straggler:
  rank: null
  delay: 0.0
device:
  name: cpu
  separate: false
sweep:
  name: default
  sizes: [1024, 4096, 16384, 65536, 262144, 1048576, 4194304, 16777216, 67108864,
    268435456, 1073741824]
  cpu_sizes: [1024, 4096, 16384, 65536, 262144, 1048576, 4194304, 16777216, 67108864]
  factor: 4.0
  few_n: false
transfer:
  name: auto
strategy:
  name: ring
executor:
  name: auto
timing:
  name: steady
  warmup: null
  iterations: null
  samples: 3
  budget: 0.3
  spread: 0.02
  flush_l2: false
jobs:
- operation: all_reduce
- operation: memcpy
