"""Running the command, and small sources for it."""

import os
import re
import subprocess
import sys
import uuid
from pathlib import Path

ROOT = Path(__file__).parents[2]
DISPATCH = ROOT / "examples" / "dispatch.mlir"
PROGRAM = ROOT / "examples" / "matmul.mlir"
FAULTS = ROOT / "tests" / "fixtures" / "faults"
COMMAND = (sys.executable, "-m", "hintfarm")


def new_dispatch(padding=0):
    """A source that no farm has seen, though it has seen its kernel."""
    return f"{DISPATCH.read_text()}// {uuid.uuid4()}{'.' * padding}\n"


def environment(**variables):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("HINTFARM_")}
    return inherited | {name: str(value) for name, value in variables.items()}


def run_cli(*arguments, cwd, stdin=None, **variables):
    """Run the command as a process. Its private farm, if it starts one, is under `cwd`."""
    env = environment(**{"HINTFARM_HOME": cwd / "home"} | variables)
    command = [*COMMAND, *map(str, arguments)]
    done = subprocess.run(command, cwd=cwd, env=env, input=stdin or "", capture_output=True, text=True)
    # The validation layer says there where its log is.
    done.stdout = re.sub(r"Validation Layer Info - Logging .*\n", "", done.stdout)
    return done
