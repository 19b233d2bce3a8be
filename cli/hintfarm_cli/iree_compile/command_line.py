"""Reads a command line of `iree-compile`, and decides whether a farm can do what it asks."""

import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from hintfarm._request import Options
from hintfarm_core import output_flags
from hintfarm_core.errors import RequestError
from hintfarm_core.flags import parse_flags
from hintfarm_core.targets import SPIRV, parse_target

# hintfarm's own, which the local compiler never sees.
HINT, PREFER = "--hintfarm-hint", "--hintfarm-prefer"

_DEVICE, _BACKENDS = "--iree-hal-target-device", "--iree-hal-target-backends"
_ROCM, _VULKAN, _SPEC = "--iree-rocm-target", "--iree-vulkan-target", "--iree-codegen-tuning-spec-path"
_DRIVERS = {(_DEVICE, "hip"): _ROCM, (_BACKENDS, "rocm"): _ROCM}
_DRIVERS |= {(_DEVICE, "vulkan"): _VULKAN, (_BACKENDS, "vulkan-spirv"): _VULKAN}
# Their value may be the next word.
_WITH_VALUE = ("--o", _DEVICE, _BACKENDS, _ROCM, _VULKAN, _SPEC, "--iree-input-type", "--iree-opt-level")
_WITH_VALUE_TOO = (HINT, PREFER, "--flagfile", *output_flags.OUTPUT_FLAGS)
# They change nothing in the output.
_IGNORED = ("--output-format=vm-bytecode", "--compile-mode=std", "--mlir-disable-threading")
_IGNORED_NAMES = ("--mlir-print-op-on-diagnostic", "--mlir-print-stacktrace-on-diagnostic")
_DEEPEST_FILE = 10


class Job(NamedTuple):
    source: str
    output: str
    target: str
    options: Options


def expand(words: Sequence[str], depth: int = 0) -> list[str]:
    """Put the words of each flag file in its place, and give each flag one word and its present name."""
    found = []
    for word in _joined(words):
        if word.startswith(("@", "--flagfile=")) and depth < _DEEPEST_FILE:
            path = Path(word.removeprefix("@").removeprefix("--flagfile="))
            try:
                found += expand(shlex.split(path.read_text("utf-8-sig"), comments=True), depth + 1)
            except (OSError, ValueError) as error:
                raise RequestError(f"cannot read the flags in {path}: {error}") from error
        else:
            found.append(word)
    return found


def _joined(words: Sequence[str]) -> Iterator[str]:
    rest = iter(words)
    for word in rest:
        if word.startswith("-") and word != "-":
            name, equals, value = f"--{word.lstrip('-')}".partition("=")
            name = name.replace("--iree-hip-", "--iree-rocm-")
            if not equals and name in (*_WITH_VALUE, *_WITH_VALUE_TOO):
                equals, value = "=", next(rest, "")
            word = name + equals + value
        yield word


def for_local_compiler(words: Sequence[str]) -> list[str]:
    return [each for each in words if each.partition("=")[0] not in (HINT, PREFER)]


def to_job(words: Sequence[str]) -> Job:
    """Take expanded words. Raise RequestError, with the cause, if a farm cannot do what they ask."""
    files = [each for each in words if not each.startswith("--")]
    flags = [each for each in words if each.startswith("--")]

    def values(name: str) -> list[str]:
        return [each.partition("=")[2] for each in flags if each.partition("=")[0] == name]

    devices = [(name, value) for name in (_DEVICE, _BACKENDS) for value in values(name)]
    if len(devices) != 1 or devices[0] not in _DRIVERS:
        named = " and ".join(value for _, value in devices) or "no device"
        raise RequestError(f"the command names {named}, and a farm compiles for one hip or vulkan device")
    taken = ("--o", _DEVICE, _BACKENDS, _ROCM, _VULKAN, _SPEC, HINT, PREFER, *_IGNORED_NAMES)
    passed = [each for each in flags if each.partition("=")[0] not in taken and each not in _IGNORED]
    parse_flags(passed)
    if len(files) > 1 or len(values("--o")) > 1:
        raise RequestError("the command names several inputs or outputs")
    if "-" in (each.partition("=")[2] for each in passed):
        raise RequestError("a dump goes to standard output")
    spec = values(_SPEC)[-1:]
    options = Options(flags=passed, hints=values(HINT), prefer=values(PREFER))
    options["tuning_spec"] = Path(spec[0]) if spec else None
    driver = _DRIVERS[devices[0]]
    return Job([*files, "-"][0], [*values("--o"), "-"][0], _target(driver, values(driver)[-1:]), options)


def _target(flag: str, given: list[str]) -> str:
    if flag == _ROCM:
        if not given or (target := parse_target(given[0])).backend == SPIRV:
            raise RequestError(f"{_ROCM} names no AMD GPU")
        return target.name
    return parse_target(
        "vulkan" if given in ([], ["vp_android_baseline_2022"]) else f"vulkan-{given[0]}"
    ).name
