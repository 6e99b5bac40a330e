"""What follows from a topology alone: its routes, and the least time of a collective on it."""
