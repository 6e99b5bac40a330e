"""Work out the command that repeats a saved run."""
