"""A verdict for other programs: CI systems, Prometheus and job summaries."""
