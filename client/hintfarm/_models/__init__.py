"""Imports ONNX and PyTorch models on the caller's machine, as MLIR without weights."""
