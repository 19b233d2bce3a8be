"""Reads, writes, traces and guards the hints in IR."""
