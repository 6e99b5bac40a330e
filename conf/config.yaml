# Plain keys and their defaults are in runner/config/schema.py; `python -m runner list` shows them.
defaults:
  - busbench_schema
  - device: auto
  - sweep: default
  - transfer: auto
  - strategy: ring
  - executor: auto
  - timing: steady
  - _self_
