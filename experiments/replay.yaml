# @package _global_
description: A training job's collectives from trace=FILE, alone and beside their time in the job
operation: replay
strategy: library
executor: distributed  # a process for each rank, as in the job
