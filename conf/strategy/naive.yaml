# every rank takes whole buffers straight from the others
name: naive
