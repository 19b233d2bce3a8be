"""Compiles MLIR to binaries and a report. It knows no queue, cache or network."""
