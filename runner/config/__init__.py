"""From YAML and overrides to checked `Config`s, one a job. Hydra stops here."""
