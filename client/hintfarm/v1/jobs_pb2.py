"""Generated from proto/ by scripts/stubs.py."""

from hintfarm_core.v1.jobs_pb2 import *
