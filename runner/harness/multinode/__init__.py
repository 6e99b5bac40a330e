"""Measure on the processes that srun, mpirun or torchrun started."""
