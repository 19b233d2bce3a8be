"""Compiles one dispatch for one target, to a binary and its report."""
