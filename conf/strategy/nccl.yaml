# NCCL called directly, as nccl-tests calls it
name: nccl
