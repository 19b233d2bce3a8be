"""Runs compiled modules on this machine. It needs the `run` extra: iree-base-runtime and NumPy."""
