"""Keeps a farm's blobs, results, jobs and leases in Redis, and owns every key and script."""
