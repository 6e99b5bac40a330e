"""What saved tables show: curves, winners, crossovers, regressions and slow parts. No torch here."""
