"""The two ways to compile that every group compares: the farm, and iree-compile run by hand."""

import os
import subprocess
import sys
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib.metadata import distribution
from pathlib import Path

import hintfarm
from benchmarks.speed.rounds import timed
from hintfarm_core.targets import parse_target
from hintfarm_pipelines.iree.flags import target_flags
from tests.support.farm import Farm

NATIVE = str(distribution("iree-base-compiler").locate_file("iree/compiler/_mlir_libs/iree-compile"))
WRAPPER = str(Path(sys.executable).with_name("iree-compile"))
HINTFARM = str(Path(sys.executable).with_name("hintfarm"))
# The baseline is whichever of the two native settings is faster for the work at hand.
COMPILERS = {
    "native, threads": [NATIVE],
    "native, one thread": [NATIVE, "--mlir-disable-threading"],
    "wrapper": [WRAPPER],
}
EXAMPLES = Path(__file__).resolve().parents[2] / "examples"


@dataclass
class Bench:
    corpus: Path
    folder: Path
    farm: Farm
    client: hintfarm.Client
    cores: int
    every: int

    def cold(self, source: Path | str, *targets: str, pipeline: str = "") -> float:
        """The time that the farm takes when its cache is empty."""
        self.client.purge(everything=True)
        # New to the client too, which sends only a digest for a source that it has sent before.
        text = source.read_text() if isinstance(source, Path) else source
        return timed(self.compile, f"{text}// {uuid.uuid4()}\n", *targets, pipeline=pipeline)

    def compile(self, source: Path | str, *targets: str, pipeline: str = "") -> hintfarm.Response:
        response = self.client.compile(source, targets, pipeline=pipeline)
        response.raise_on_failure()
        return response

    def by_hand(self, jobs: Callable[[int], Sequence[Sequence[str]]]) -> dict[str, Callable[[int], float]]:
        """A side for each of COMPILERS, which runs a round's argument lists over all cores."""
        return {
            name: lambda round_, compiler=compiler: timed(self._run_all, compiler, jobs(round_))
            for name, compiler in COMPILERS.items()
        }

    def _run_all(self, compiler: list[str], jobs: Sequence[Sequence[str]]) -> None:
        if len(jobs) == 1:
            subprocess.run([*compiler, *jobs[0]], check=True)
            return
        xargs = ["xargs", "-0", f"-P{self.cores}", f"-n{len(jobs[0])}", *compiler]
        subprocess.run(xargs, input="\0".join(word for job in jobs for word in job), text=True, check=True)


def arguments(source: Path, target: str, *flags: str) -> list[str]:
    return [str(source), *target_flags(parse_target(target)), *flags, f"-o={os.devnull}"]


def small_dispatch(number: int) -> str:
    """The example dispatch, with another kernel for each number."""
    text = (EXAMPLES / "dispatch.mlir").read_text()
    return text.replace("umax = 65536", f"umax = {65536 + 64 * number}")
