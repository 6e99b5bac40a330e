# calls back to back, one wait at the end (as nccl-tests)
name: steady
