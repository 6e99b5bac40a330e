# the best mode that works here; for offload, every mode
name: auto
