"""How fast things ran: curves, winners, crossovers, overlap and NCCL's choices."""
