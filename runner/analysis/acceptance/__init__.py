"""Whether rows meet their limits, for the `check` command."""
