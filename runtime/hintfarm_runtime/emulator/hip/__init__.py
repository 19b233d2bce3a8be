"""A stand-in for libamdhip64, through which IREE's own `hip` driver runs modules on the emulator."""
