"""Turns YAML files and overrides into validated jobs, with Hydra."""
