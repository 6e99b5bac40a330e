"""Open, resume and merge the folder that a run writes."""
