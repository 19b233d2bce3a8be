"""Builds a manifest into a folder of artifacts and a lock file."""
