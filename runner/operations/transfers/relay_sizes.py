"""The buffers of a staged copy. The planner counts their memory, and has no torch."""

DEPTH = 3  # one buffer with the CPU, one with the DMA engine, one waiting between them
DOWNLOAD_DEPTH = 8
CHUNK = 8 << 20
