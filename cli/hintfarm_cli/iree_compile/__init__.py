"""`hintfarm-iree-compile` takes the command line of `iree-compile`, and sends what it can to a farm."""

import os
import shutil
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from hintfarm._client import Client
from hintfarm_cli.exit_status import FAILED
from hintfarm_cli.iree_compile.command_line import Job, expand, for_local_compiler, to_job
from hintfarm_cli.iree_compile.outputs import MAIN, write_outputs
from hintfarm_cli.terminal import summary
from hintfarm_cli.terminal.diagnostics import failure_lines
from hintfarm_core import limits
from hintfarm_core.errors import Error, RequestError
from hintfarm_core.output_flags import last_phase
from hintfarm_core.text import plain
from hintfarm_core.v1 import compile_pb2

_NAME = "hintfarm-iree-compile"
# The local compiler would fail too, or give a binary that the farm knows to be wrong.
_FINAL = (compile_pb2.FAILURE_KIND_PARSE, compile_pb2.FAILURE_KIND_COMPILE, compile_pb2.FAILURE_KIND_HINT)
# `iree-compile` follows these and not its flags, while a farm would replace them.
_OWN_DEVICES = (b"#hal.device.target<", b"#hal.device.alias<", b"#hal.device.select<")


def main() -> NoReturn:
    try:
        words = expand(sys.argv[1:])
    except RequestError as error:
        sys.exit(f"{_NAME}: {plain(str(error))}")
    try:
        sys.exit(_on_farm(to_job(words)))
    except Error as cause:
        _on_this_machine(for_local_compiler(words), str(cause))
    except OSError as error:
        sys.exit(f"{_NAME}: {plain(str(error.filename or ''))}: {error.strerror}")


def _on_farm(job: Job) -> int:
    """Return the exit status, or raise the cause for which the local compiler has to do it."""
    source = _read(job.source)
    if any(each in source for each in _OWN_DEVICES):
        raise RequestError("the source names its own device")
    if job.output.endswith(".mlirbc") and last_phase(job.options["flags"]) != "end":
        raise RequestError("a farm gives a phase's MLIR only as text")
    with Client() as client:
        result = client.compile(source, [job.target], **job.options)[0]
    if failure := result.failure:
        if failure.kind not in _FINAL:
            raise RequestError(failure.message)
        print(
            "\n".join(failure_lines(failure, source, "<stdin>" if job.source == "-" else job.source)),
            file=sys.stderr,
        )
        return FAILED
    if not any(each.kind in MAIN for each in result.proto.artifacts):
        raise RequestError("the source is a dispatch, for which a farm makes no module")
    summary.show_warnings(result)
    write_outputs(result, job.output, job.options["flags"])
    return 0


def _read(name: str) -> bytes:
    if name == "-":
        # The local compiler may have to read it again.
        with tempfile.TemporaryFile() as copy:
            shutil.copyfileobj(sys.stdin.buffer, copy)
            copy.seek(0)
            os.dup2(copy.fileno(), 0)
        return os.pread(0, limits.SOURCE_BYTES + 1, 0)
    if Path(name).exists() and not Path(name).is_file():
        raise RequestError(f"{name} is not a regular file")
    with Path(name).open("rb") as file:
        return file.read(limits.SOURCE_BYTES + 1)


def _on_this_machine(words: Sequence[str], cause: str) -> NoReturn:
    why = plain("; ".join(cause.splitlines()))
    # A link of that name to this script is a way to use it.
    places = (
        shutil.which("iree-compile", path=each)
        for each in (str(Path(sys.executable).parent), *os.get_exec_path())
    )
    compiler = next((each for each in places if each and not Path(each).samefile(sys.argv[0])), None)
    if compiler is None:
        sys.exit(f"{_NAME}: {why}; this needs a local iree-compile, which iree-base-compiler installs")
    print(f"{_NAME}: compiling locally: {why}", file=sys.stderr, flush=True)
    os.execv(compiler, [compiler, *words])
