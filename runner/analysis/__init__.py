"""What saved tables show: curves, winners, crossovers, regressions, slow parts. No torch here."""
