"""Generated from proto/ by scripts/stubs.py."""

from hintfarm_core.v1.pins_pb2 import *
