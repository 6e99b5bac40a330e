"""What went wrong during a run: failures, throttling, drift and late ranks."""
