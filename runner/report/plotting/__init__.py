"""Fit panels, legends and text into a figure of a given size and style."""
