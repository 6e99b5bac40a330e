"""Read the times at which rows and runs began."""

import pandas as pd


def parsed_times(texts: "pd.Series[str]") -> "pd.Series[pd.Timestamp]":
    """Return each ISO 8601 text as a time in UTC. Any other text gives NaT."""
    return pd.to_datetime(texts, utc=True, errors="coerce", format="ISO8601")
