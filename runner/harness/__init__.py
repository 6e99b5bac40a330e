"""Runs points: placement, the supervisor and its workers, the timing loop. No pandas here."""
