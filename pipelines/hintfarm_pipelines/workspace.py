"""Manages the folder through which a step and its worker exchange bytes."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from hintfarm_core.content import digest_of
from hintfarm_core.v1.blob_pb2 import Artifact, ArtifactKind, Digest
from hintfarm_core.v1.compile_pb2 import Failure
from hintfarm_core.v1.kernel_report_pb2 import StageTime

# The role of a kernel step's input, and the name of its artifact that only the link step reads.
DISPATCH, LINKABLE = "dispatch", "linkable"


class Workspace:
    """A job's folder: blobs named by digest, room for temporary files, and a note of what is under way.

    Loads no compiler, so that the worker can use it too.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.scratch = folder / "scratch"
        # Where a worker finds, after a crash or a time-out, the Failure that `stage` prepared.
        self.last_words = folder / "last-words"
        self.stages: list[StageTime] = []
        # A command that shows the step's work with the stock compiler.
        self.reproduce = self._noted = ""
        self.scratch.mkdir(exist_ok=True)

    def path(self, digest: Digest) -> Path:
        return self.folder / digest.sha256

    def read(self, digest: Digest) -> bytes:
        return self.path(digest).read_bytes()

    def write(self, data: bytes | memoryview) -> Digest:
        digest = digest_of(data)
        if not self.path(digest).exists():
            self.path(digest).write_bytes(data)
        return digest

    def artifact(self, name: str, kind: ArtifactKind.ValueType, data: bytes | memoryview) -> Artifact:
        return Artifact(name=name, kind=kind, digest=self.write(data))

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        """Time a stage, and leave its name behind in case the process does not survive it."""
        # Joined messages read as one, in which the last value wins. Truncating would make ext4 flush.
        words = Failure(message=name, reproduce=self.reproduce if self.reproduce != self._noted else "")
        self._noted = self.reproduce
        with self.last_words.open("ab") as file:
            file.write(words.SerializeToString())
        start = time.perf_counter()
        yield
        self.stages.append(StageTime(name=name, seconds=round(time.perf_counter() - start, 6)))
