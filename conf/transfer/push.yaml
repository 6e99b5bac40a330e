# the GPU's own stores: ranks write to each other and never read, as suits PCIe
name: push
