"""Prepare, validate and time each point, in a process of its own."""
