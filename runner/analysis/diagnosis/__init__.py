"""Which GPU, node or link is slower than its peers, for the `diagnose` command."""
