"""Run one job on the processes that srun, mpirun or torchrun started."""
