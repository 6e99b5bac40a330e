"""Whether NEW is slower than BASE, for the `compare` command."""
