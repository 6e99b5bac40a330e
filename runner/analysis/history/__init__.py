"""Many dated runs, or many passes of one: what holds now, and since when it has."""
