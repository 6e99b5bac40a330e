"""The result table, its folder and importers. Nothing here imports torch."""
