"""The page of the `diagnose` command, and its parts that a report shows too."""
