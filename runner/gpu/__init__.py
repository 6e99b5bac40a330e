"""Thin helpers over CUDA that the operations share: runtime calls, streams, graphs."""
