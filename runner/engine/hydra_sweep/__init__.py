"""Run a sweep through one of Hydra's launchers or sweepers."""
