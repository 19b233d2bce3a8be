"""Generates programs from seeds, and checks what the farm makes of them against NumPy."""
