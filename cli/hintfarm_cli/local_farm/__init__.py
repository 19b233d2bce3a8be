"""Runs Redis, a worker and a gateway on one machine."""
