"""Generated from proto/ by scripts/stubs.py."""

from hintfarm_core.v1.kernel_report_pb2 import *
