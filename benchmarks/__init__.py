"""`make bench`: busbench beside its peers and baselines, each ratio from one run."""
