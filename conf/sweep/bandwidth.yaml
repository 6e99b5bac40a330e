# 16 MiB to 2 GiB (128 MiB on the CPU), in steps of 2
name: bandwidth
sizes: 16MiB..2GiB
cpu_sizes: 16MiB..128MiB
factor: 2
