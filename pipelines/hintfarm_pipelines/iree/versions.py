"""Lists what differs between the supported releases of IREE."""

from typing import NamedTuple

from hintfarm_pipelines.toolchain import COMPILER


class Differences(NamedTuple):
    # The bindings call a diagnostic handler without taking the GIL, so the caller must not release it.
    handlers_need_gil: bool = False


_RELEASES = {
    "3.13": Differences(handlers_need_gil=True),
    "3.14": Differences(),
}
THIS_RELEASE = _RELEASES[".".join(COMPILER.version.split(".")[:2])]
