"""The page of the `compare` command."""
