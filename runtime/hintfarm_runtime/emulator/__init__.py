"""Runs AMD code objects on the CPU."""

from hintfarm_runtime.emulator.counts import Counts
from hintfarm_runtime.emulator.errors import EmulatorError
from hintfarm_runtime.emulator.memory import Memory

__all__ = ["Counts", "EmulatorError", "Memory"]
