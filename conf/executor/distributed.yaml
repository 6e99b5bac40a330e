# a process per rank, sends and receives through torch.distributed
name: distributed
