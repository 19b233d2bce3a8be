"""Runs AMD code objects on the CPU. docs/emulator.md says what it models, and what it does not."""

from hintfarm_runtime.emulator.chips import CHIPS
from hintfarm_runtime.emulator.code_object import CodeObject, Kernel
from hintfarm_runtime.emulator.counts import Counts
from hintfarm_runtime.emulator.errors import EmulatorError
from hintfarm_runtime.emulator.launcher import launch
from hintfarm_runtime.emulator.memory import Memory

__all__ = ["CHIPS", "CodeObject", "Counts", "EmulatorError", "Kernel", "Memory", "launch"]
