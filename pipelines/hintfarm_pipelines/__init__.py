"""MLIR in, binaries and a report out. Knows no queue, cache or network."""
