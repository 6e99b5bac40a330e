"""The type of a finding, and the summary that a page or a terminal makes of many."""
