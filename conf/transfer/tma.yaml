# the GPU's tensor memory accelerator, from Hopper on
name: tma
