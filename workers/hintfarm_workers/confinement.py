"""Sandboxes a compiler process with Landlock and seccomp.

Landlock limits file access. A seccomp filter denies the calls that Landlock does not cover: sockets of
every family, changes to a file's owner or mode, and leaving the process group that its worker kills.
"""

import ctypes
import errno
import os
import platform
import struct
from collections.abc import Iterable
from functools import cache
from pathlib import Path

NONE = "none"

_libc = ctypes.CDLL(None, use_errno=True)

# linux/landlock.h. The three calls have these numbers on every architecture.
_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_DIR = 1, 2, 4, 8
_REMOVE_DIR, _REMOVE_FILE, _MAKE_DIR, _MAKE_FILE = 1 << 4, 1 << 5, 1 << 7, 1 << 8
_REFER, _TRUNCATE = 1 << 13, 1 << 14
# No links and no special files, so that whatever the worker finds in the folder is a plain file.
_JOB_RIGHTS = _WRITE_FILE | _READ_FILE | _READ_DIR | _REMOVE_DIR | _REMOVE_FILE | _MAKE_DIR | _MAKE_FILE
_SCOPE_SIGNALS_AND_ABSTRACT_SOCKETS = 3

# Each call's number on x86_64 and on aarch64.
_DENIED_CALLS = {
    "socket": (41, 198),
    "socketpair": (53, 199),
    "io_uring_setup": (425, 425),
    "setsid": (112, 157),
    "setpgid": (109, 154),
    "unshare": (272, 97),
    "kill": (62, 129),
    "truncate": (76, 45),
    "chmod": (90, None),
    "fchmod": (91, 52),
    "fchmodat": (268, 53),
    "fchmodat2": (452, 452),
    "chown": (92, None),
    "fchown": (93, 55),
    "lchown": (94, None),
    "fchownat": (260, 54),
    "add_key": (248, 217),
    "request_key": (249, 218),
    "keyctl": (250, 219),
}
_AUDIT_ARCHITECTURES = {"x86_64": 0xC000003E, "aarch64": 0xC00000B7}
_PR_SET_PDEATHSIG, _PR_GET_SECCOMP, _PR_SET_SECCOMP, _PR_SET_NO_NEW_PRIVS = 1, 21, 22, 38


def describe() -> str:
    """Name the confinement mechanisms that this system supports, or return NONE."""
    return f"landlock {_landlock_version()} + seccomp" if _landlock_version() else NONE


def end_with_parent(signal_number: int) -> None:
    _call(_libc.prctl, _PR_SET_PDEATHSIG, signal_number, 0, 0, 0)


def confine(folder: Path, readable: Iterable[Path], runnable: Iterable[Path]) -> None:
    """Restrict this process and its children irreversibly. Does nothing where `describe` returns NONE."""
    if not _landlock_version():
        return
    _call(_libc.prctl, _PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    rules = {path: _READ_FILE | (_READ_DIR if path.is_dir() else 0) for path in readable}
    rules |= dict.fromkeys(runnable, _READ_FILE | _EXECUTE)
    rules |= {Path(os.devnull): _READ_FILE | _WRITE_FILE, folder: _JOB_RIGHTS | _REFER | _TRUNCATE}
    _restrict_files(rules)
    # Version 3 of the capability header, and empty sets: root could otherwise raise its own limits.
    _call(_libc.capset, struct.pack("Ii", 0x20080522, 0), bytes(24))
    _deny_calls()


@cache
def _landlock_version() -> int:
    if platform.machine() not in _AUDIT_ARCHITECTURES or _libc.prctl(_PR_GET_SECCOMP) < 0:
        return 0
    return max(0, int(_libc.syscall(_CREATE_RULESET, None, ctypes.c_size_t(0), 1)))


def _restrict_files(rules: dict[Path, int]) -> None:
    version = _landlock_version()
    handled = (1 << {1: 13, 2: 14, 3: 15, 4: 15}.get(version, 16)) - 1
    attributes = struct.pack("QQQ", handled, 0, _SCOPE_SIGNALS_AND_ABSTRACT_SOCKETS if version >= 6 else 0)
    ruleset = _call(_libc.syscall, _CREATE_RULESET, attributes, len(attributes), 0)
    for path, rights in rules.items():
        descriptor = os.open(path, os.O_PATH)
        _call(_libc.syscall, _ADD_RULE, ruleset, 1, struct.pack("=Qi", rights & handled, descriptor), 0)
        os.close(descriptor)
    _call(_libc.syscall, _RESTRICT_SELF, ruleset, 0)
    os.close(ruleset)


def _deny_calls() -> None:
    load, if_equal, if_at_least, answer = 0x20, 0x15, 0x35, 0x06
    allow, deny, x32_calls = 0x7FFF0000, 0x00050000 | errno.EPERM, 0x40000000
    column = list(_AUDIT_ARCHITECTURES).index(platform.machine())
    calls = [number for numbers in _DENIED_CALLS.values() if (number := numbers[column]) is not None]
    # Classic BPF: operation, instructions to skip if true and if false, operand. Every jump is to the end.
    program = [
        (load, 0, 0, 4),
        (if_equal, 0, len(calls) + 3, _AUDIT_ARCHITECTURES[platform.machine()]),
        (load, 0, 0, 0),
        (if_at_least, len(calls) + 1, 0, x32_calls),
        *((if_equal, len(calls) - index, 0, number) for index, number in enumerate(calls)),
        (answer, 0, 0, allow),
        (answer, 0, 0, deny),
    ]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *line) for line in program))
    _call(_libc.prctl, _PR_SET_SECCOMP, 2, struct.pack("HP", len(program), ctypes.addressof(code)), 0, 0)


def _call(function: "ctypes._NamedFuncPointer", *arguments: int | bytes) -> int:
    result = int(function(*(ctypes.c_long(each) if isinstance(each, int) else each for each in arguments)))
    if result < 0:
        raise OSError(ctypes.get_errno(), f"{function.__name__}({arguments[0]!r}) failed")
    return result
