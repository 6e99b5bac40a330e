"""A figure as users declare it. Both configs and reports read these declarations."""
