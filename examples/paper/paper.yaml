description: Swing against the ring and NCCL's double binary tree, measured and on up to 512 nodes

labels:
  "swing, form=lat": Ours (latency)
  "swing, form=bw": Ours (bandwidth)
  ring: Ring
  double_tree: Double tree
order: [Ours (latency), Ours (bandwidth)]

repeats: 3
predict: {nodes: 2..512, sizes: [4KiB, 4MiB]}

parts:
  # The links, from which more nodes are predicted.
  - operation: sendrecv
    sizes: 1KiB..4MiB
    sweeper: {params: {group: "all,node,rail"}}
  - operation: all_reduce
    sizes: 4KiB..4MiB
    sweeper: {params: {strategy: "swing,ring,double_tree", strategy.form: "lat,bw"}}

figures:
  - {name: scaling, x: nodes, facets: size, filter: {operation: all_reduce, size: [4KiB, 4MiB]}, style: paper}
  - {name: speedup, filter: {operation: all_reduce}, baseline: ring, style: paper}

tables:
  - {name: times, filter: {operation: all_reduce}, baseline: ring, speedup: Ours (bandwidth)}
