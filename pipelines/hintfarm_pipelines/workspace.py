"""Manages the folder through which a step and its worker exchange bytes."""

import io
import mmap
import os
import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from google.protobuf import proto
from google.protobuf.message import DecodeError

from hintfarm_core.content import digest_of, digest_of_file
from hintfarm_core.v1.blob_pb2 import Artifact, ArtifactKind, Digest
from hintfarm_core.v1.compile_pb2 import Failure
from hintfarm_core.v1.kernel_report_pb2 import StageTime
from hintfarm_core.v1.report_pb2 import Diagnostic

# The role of a kernel step's input, and the name of its artifact that only the link step reads.
DISPATCH, LINKABLE = "dispatch", "linkable"
# The stage in which the compiler reads its flags.
FLAGS_STAGE = "flags"


class Workspace:
    """A job's folder: blobs named by digest, room for temporary files, and a note of what is under way.

    Loads no compiler, so that the worker can use it too.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.scratch = folder / "scratch"
        # Where a worker finds, after a crash or a time-out, the Failure so far, after its length.
        self.checkpoint = folder / "checkpoint"
        # Exists during an attempt that a crash would end the step with. The step is then run again.
        self.unprotected = folder / "unprotected"
        self.stages: list[StageTime] = []
        # A command that shows the step's work with the stock compiler.
        self.reproduce = ""
        # Why an earlier attempt failed, for the case that a limit stops a later one.
        self.earlier_diagnostics: Sequence[Diagnostic] = ()
        self._stage = ""
        self._diagnostics: Sequence[Diagnostic] = ()
        self.scratch.mkdir(exist_ok=True)

    def path(self, digest: Digest) -> Path:
        return self.folder / digest.sha256

    def read(self, digest: Digest) -> bytes:
        return self.path(digest).read_bytes()

    def map(self, digest: Digest) -> mmap.mmap:
        """Map a blob of any size but 0. A shared mapping does not count against the memory limit."""
        with self.path(digest).open("r+b") as file:
            return mmap.mmap(file.fileno(), 0)

    def write(self, data: bytes | memoryview) -> Digest:
        digest = digest_of(data)
        if not self.path(digest).exists():
            self.path(digest).write_bytes(data)
        return digest

    def write_file(self, file: IO[bytes]) -> Digest:
        """Copy a file of any size."""
        with (partial := self.folder / "partial").open("wb") as copy:
            shutil.copyfileobj(file, copy, 2**20)
        digest = digest_of_file(partial)
        partial.replace(self.path(digest))
        return digest

    def artifact(self, name: str, kind: ArtifactKind.ValueType, data: bytes | memoryview) -> Artifact:
        return Artifact(name=name, kind=kind, digest=self.write(data))

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        """Time a stage, and leave its name behind in case the process does not survive it."""
        self._stage = name
        self._save_checkpoint()
        start = time.perf_counter()
        yield
        self.stages.append(StageTime(name=name, seconds=round(time.perf_counter() - start, 6)))

    def note_diagnostics(self, diagnostics: Sequence[Diagnostic]) -> None:
        """Leave the compiler's diagnostics behind in case the process does not survive what follows."""
        self._diagnostics = diagnostics
        self._save_checkpoint()

    def last_diagnostics(self) -> Sequence[Diagnostic]:
        """Return the diagnostics that a forked process left behind."""
        return parse_checkpoint(self.checkpoint.read_bytes()).diagnostics[len(self.earlier_diagnostics) :]

    def _save_checkpoint(self) -> None:
        diagnostics = [*self.earlier_diagnostics, *self._diagnostics]
        failure = Failure(message=self._stage, reproduce=self.reproduce, diagnostics=diagnostics)
        # It overwrites the last one in place, because truncating would make ext4 flush.
        proto.serialize_length_prefixed(failure, data := io.BytesIO())
        with os.fdopen(os.open(self.checkpoint, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
            file.write(data.getvalue())


def parse_checkpoint(data: bytes) -> Failure:
    """Return a Failure whose message is the stage. It is empty if the process died while it wrote."""
    with suppress(DecodeError, ValueError, OverflowError):
        return proto.parse_length_prefixed(Failure, io.BytesIO(data)) or Failure()
    return Failure()
