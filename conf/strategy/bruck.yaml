# an all-to-all in log2(ranks) steps, which forwards slices
name: bruck
