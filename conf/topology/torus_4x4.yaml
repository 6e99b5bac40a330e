# Sixteen GPUs in a torus of 4 by 4, with nominal rates
family: torus_4x4
