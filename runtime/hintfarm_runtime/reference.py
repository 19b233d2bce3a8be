"""Runs a source on IREE's CPU backend, for results to check against."""

import importlib.util
import subprocess
import sys
from collections.abc import Sequence

from hintfarm_runtime.devices import cpu_device
from hintfarm_runtime.element_types import Value
from hintfarm_runtime.errors import NotRunError, describe_exit
from hintfarm_runtime.program import Program
from hintfarm_runtime.transfer import buffer_view, to_host
from hintfarm_runtime.weights import Weights


def compile_reference(source: bytes, flags: Sequence[str] = ()) -> bytes:
    """Compile a source for this machine's CPU with stock IREE, given the flags of the build to check."""
    if not importlib.util.find_spec("hintfarm_pipelines"):
        raise NotRunError("the reference needs IREE's compiler: install hintfarm[run], not hintfarm-client")
    command = [sys.executable, "-P", "-m", "hintfarm_pipelines.reference", *flags]
    done = subprocess.run(command, input=source, capture_output=True)
    if done.returncode:
        lines = done.stderr.decode(errors="replace").strip().splitlines()
        cause = (
            lines[-1] if done.returncode > 0 and lines else f"the compiler {describe_exit(done.returncode)}"
        )
        raise NotRunError(f"IREE's CPU backend cannot compile the reference: {cause}")
    return done.stdout


class Reference:
    """A module from `compile_reference`, loaded on the CPU."""

    def __init__(self, module: bytes, weights: Weights | None = None) -> None:
        self._program = Program(module, cpu_device(), weights)

    def call(self, function: str, *arguments: Value) -> list[Value]:
        call = self._program.bind(function, *arguments)
        returned = call()
        results = to_host(cpu_device().handle, returned)
        # IREE returns an argument as the caller's own buffer, even after it has used that buffer to sum in.
        for place, argument in enumerate(arguments):
            if (view := buffer_view(call.arguments, place)) is not None:
                for result in range(len(results)):
                    if (other := buffer_view(returned, result)) is not None and other == view:
                        results[result] = argument
        return results
