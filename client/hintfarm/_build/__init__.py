"""Batch builds: from a manifest to a folder of artifacts and a lock file."""
