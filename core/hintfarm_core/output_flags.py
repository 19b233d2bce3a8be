"""Reads the `iree-compile` flags that ask for other outputs. A farm returns those as artifacts.

The places that they name are the caller's, so the canonical form of each has a fixed place instead.
"""

import re
from collections.abc import Iterable, Sequence

from hintfarm_core.errors import RequestError

COMPILE_TO, PARAMETER_EXPORT = "--compile-to", "--iree-parameter-export"
PARAMETERS_FILE = "parameters.irpa"
SOURCES, CONFIGURATIONS, BENCHMARKS, INTERMEDIATES, BINARIES, FILES = DUMPS = tuple(
    f"--iree-hal-dump-executable-{what}-to"
    for what in ("sources", "configurations", "benchmarks", "intermediates", "binaries", "files")
)
OUTPUT_FLAGS = (COMPILE_TO, PARAMETER_EXPORT, *DUMPS)
# Between the last two of the first line, the kernels are compiled apart and no one module holds them.
_PHASES = (
    *("input", "abi", "preprocessing", "global-optimization", "dispatch-creation", "flow", "stream"),
    *("executable-sources", "hal", "vm", "end"),
)


def canonical_value(name: str, value: str) -> str:
    if name == COMPILE_TO:
        if value not in _PHASES:
            raise RequestError(
                f"a farm can stop at {', '.join(_PHASES)}; --intermediates gives each kernel's later stages"
            )
        return value
    if not value:
        raise RequestError(f"write it as {name}=PATH")
    if name != PARAMETER_EXPORT:
        return "."
    scope = value.partition("=")[0] if "=" in value else ""
    if not re.fullmatch(r"[\w.-]*", scope):
        raise RequestError("a scope may have only letters, digits, dots, dashes and underscores")
    if value.lower().endswith((".safetensors", ".gguf")):
        raise RequestError("IREE exports only .irpa files")
    return f"{scope}={PARAMETERS_FILE}".lstrip("=")


def value_of(name: str, flags: Iterable[str]) -> str:
    """Return a flag's last value, or nothing."""
    return next((each.partition("=")[2] for each in reversed(list(flags)) if each.startswith(f"{name}=")), "")


def dump_folder(name: str, flags: Sequence[str]) -> str:
    """Return the folder that some flags give one kind of dump, or nothing."""
    return value_of(name, flags) or value_of(FILES, flags)


def last_phase(flags: Sequence[str]) -> str:
    return value_of(COMPILE_TO, flags) or "end"


def for_compiler(flags: Iterable[str]) -> list[str]:
    """Leave out the flags that the pipelines act on themselves."""
    return [each for each in flags if each.partition("=")[0] not in (COMPILE_TO, *DUMPS)]
