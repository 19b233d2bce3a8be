"""Finds, starts and stops the private farm, which runs on the caller's own machine."""
