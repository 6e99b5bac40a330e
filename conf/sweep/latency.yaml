# 8 B to 64 KiB, in steps of 2
name: latency
sizes: 8..64KiB
factor: 2
