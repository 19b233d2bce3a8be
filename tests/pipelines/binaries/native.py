"""What the stock compiler writes, to hold the readers against."""

import subprocess
from importlib.metadata import distribution

from hintfarm_core.targets import parse_target
from hintfarm_pipelines.iree.flags import target_flags

_COMPILER = distribution("iree-base-compiler").locate_file("iree/compiler/_mlir_libs/iree-compile")


def dump(source, target, folder, *flags):
    """Leave each executable's binary and listings in a folder, and return what the compiler printed."""
    command = [_COMPILER, "-", *target_flags(parse_target(target)), "--mlir-disable-threading", *flags]
    command += [f"--iree-hal-dump-executable-{kind}-to={folder}" for kind in ("binaries", "intermediates")]
    run = subprocess.run([*command, "-o", folder / "output"], input=source, text=True, capture_output=True)
    assert run.returncode == 0, run.stderr
    return run.stderr
