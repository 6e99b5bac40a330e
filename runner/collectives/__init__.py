"""Collectives as data: definitions, strategies that build schedules, a verifier, executors."""
