"""Fills in a kernel's report from its IR and its binary, starting at `describe`. It changes no IR."""
