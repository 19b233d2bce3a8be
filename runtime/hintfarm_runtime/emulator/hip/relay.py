"""Builds the library that stands in for libamdhip64, with IREE's compiler and linker and no C compiler."""

import errno
import platform
import socket
import subprocess
import tempfile
from functools import cache
from pathlib import Path

import jinja2
from iree.compiler.tools.binaries import find_tool

from hintfarm_runtime.emulator.hip import api


@cache
def library() -> bytes:
    with tempfile.TemporaryDirectory(prefix="hintfarm-hip-") as folder:
        serialize = "--pass-pipeline=builtin.module(hal.executable(iree-hal-serialize-all-executables))"
        _run(folder, "iree-opt", serialize, text=_source())
        _run(folder, "iree-lld", "-flavor", "gnu", "-shared", "relay.o", "-o", "relay.so")
        return Path(folder, "relay.so").read_bytes()


def _source() -> str:
    template = jinja2.Template(Path(__file__).with_name("relay.mlir.j2").read_text())
    text: str = template.render(
        triple=f"{platform.machine()}-unknown-linux-gnu",
        relayed=api.RELAYED,
        answered={"succeed": (api.SUCCESS, api.IDLE), "refuse": (api.NOT_SUPPORTED, api.UNSUPPORTED)},
        failure=api.LAUNCH_FAILURE,
        argument_count=api.MOST_ARGUMENTS,
        message_bytes=api.MESSAGE_BYTES,
        no_signal=int(socket.MSG_NOSIGNAL),
        interrupted=errno.EINTR,
    )
    return text


def _run(folder: str, tool: str, *arguments: str, text: str = "") -> None:
    done = subprocess.run(
        [find_tool(tool), *arguments], input=text, cwd=folder, capture_output=True, text=True
    )
    if done.returncode:
        raise RuntimeError(f"{tool} could not build the stand-in for libamdhip64: {done.stderr[:2000]}")
