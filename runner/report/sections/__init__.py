"""Each feature's own figures and tables, under the name that it has in `analysis`."""
