"""Measure a plan's points, and save each row as soon as it is known."""
