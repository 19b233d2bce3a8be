"""Chooses the toolchain on which a job restarts when its own has left the farm."""

from collections.abc import Sequence
from typing import Any

from hintfarm_core.compilers import match_compiler
from hintfarm_core.v1.report_pb2 import Compiler
from hintfarm_core.v1.step_pb2 import Step
from hintfarm_store.keys import toolchain_of


def restart_of(stranded: list[Any], compilers: Sequence[Compiler]) -> dict[str, Any]:
    """Prefer the job's compiler version, then the narrowest pin. Keep the waiters whose pins allow that."""
    job, toolchain, version, first, waiters = stranded
    # Submissions of hintfarm 0.1.0 have no `pin`. The job's first step has that of its first request.
    first_pin = Step.FromString(first).options.compiler_version
    pins = {link: first_pin if pin is None else pin.decode() for link, pin in waiters}
    wanted = [version.decode(), *sorted(pins.values(), key=len, reverse=True)]
    chosen = [compiler for each in wanted if (compiler := match_compiler(each, compilers))][:1]
    kept = {link: bool(match_compiler(pin, chosen)) for link, pin in pins.items()}
    return {"id": job, "old": toolchain, "new": toolchain_of(chosen[0]) if chosen else None, "kept": kept}
