# one process drives all ranks
name: local
