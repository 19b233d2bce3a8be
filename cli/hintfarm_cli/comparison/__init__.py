"""Builds the requests of `compare` and `advise`, and renders their results."""
