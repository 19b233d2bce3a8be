"""Defines the limits that are the same on every farm."""

SOURCE_BYTES = 2 * 2**30
TUNING_SPEC_BYTES = 16 * 2**20
TARGETS = 64
HINTS = 256
PREFERENCES = 128
# For each function or export, besides the one that serves every shape.
VARIANTS = 16
FLAGS = 128
# The length of one target, hint, flag or version. A preprocessing pipeline is the longest that users bring.
TEXT_CHARACTERS = 4096
# gRPC's default, so that callers in any language need no channel option.
MESSAGE_BYTES = 4 * 2**20
# A worker takes no job with less on its scratch disk. One kernel's temporary files take a small part of it.
FREE_DISK_BYTES = 16 * 2**20
