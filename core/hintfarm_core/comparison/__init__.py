"""Turns compile results into a Comparison. The gateway and the in-process client share this code."""
