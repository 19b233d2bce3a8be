"""Defines the commands. `hintfarm X` runs the click command `command` of the module X."""
