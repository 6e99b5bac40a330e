# NCCL's two binary trees, each with half the buffer in strategy.chunks pieces
name: double_tree
chunks: 4
