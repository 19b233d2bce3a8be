"""Transforms a kernel's IR. Each file holds one transformation, and states its invariant first."""
