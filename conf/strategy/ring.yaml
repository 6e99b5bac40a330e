# chunks travel from neighbour to neighbour
name: ring
