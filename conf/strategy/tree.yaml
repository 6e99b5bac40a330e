# whole buffers up and down a binomial tree
name: tree
