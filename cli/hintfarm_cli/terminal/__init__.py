"""Prints reports, failures and progress."""
