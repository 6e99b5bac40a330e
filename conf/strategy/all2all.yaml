# rank i gathers and reduces chunk i, then sends it to all
name: all2all
