"""Finds where a farm stops scaling."""
