"""Collectives that a library runs: through torch.distributed, or by calling NCCL directly."""
