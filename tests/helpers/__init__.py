"""What the tests and the benchmarks share: made-up machines, rows, logs and clusters."""
