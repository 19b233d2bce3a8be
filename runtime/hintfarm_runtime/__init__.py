"""Runs the arms' modules on a local device. It needs the `run` extra: iree-base-runtime and NumPy."""
