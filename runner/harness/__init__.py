"""Run points in worker processes and time them. Nothing here imports pandas.

Each part imports only from the parts after it: multinode, supervisor, zygote, worker, protocol.
"""
