"""Writes outputs so that a reader never mistakes a partial or stale file for the result."""

import fcntl
import json
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from google.protobuf.message import Message

from hintfarm_core.content import digest_of_file
from hintfarm_core.errors import RequestError

REPORT, FAILURE = "report.json", "failure.json"

# Bytes, or chunks of them.
Contents = bytes | Iterable[bytes | memoryview]

_BINARIES = (".hsaco", ".spv", ".vmfb")
_INTERMEDIATES = (".ll", ".s", ".mlir")
# Holds the new files until all are written. Left behind, it marks the folder as one that hintfarm wrote to.
_STAGING = ".hintfarm-partial"


def to_json(message: Message) -> str:
    """Return protobuf JSON in which false, 0 and empty lists are spelled out."""
    import orjson
    from google.protobuf.json_format import MessageToDict

    fields = MessageToDict(message, always_print_fields_with_no_presence=True)
    # Sorted, since a map's order differs from run to run.
    return orjson.dumps(fields, option=orjson.OPT_INDENT_2 | orjson.OPT_SORT_KEYS).decode() + "\n"


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Give an OSError a path that the user knows. That of a failed write has none."""
    try:
        yield
    except OSError as error:
        if error.errno:
            error.filename = str(path)
        raise


def write_file(path: Path, data: Contents) -> None:
    with naming(path), path.open("wb") as file:
        file.writelines([data] if isinstance(data, bytes) else data)


def write_atomically(path: Path, data: Contents) -> None:
    partial = _partial_beside(path)
    try:
        with naming(path):
            write_file(partial, data)
            partial.replace(path)
    finally:
        with suppress(OSError):
            partial.unlink()


def checked_name(name: str) -> str:
    """Refuse a name from the farm that would escape its folder or be a hidden file."""
    if not name or name.startswith(".") or "/" in name or "\\" in name or not name.isprintable():
        raise RequestError(f"the farm named a file {name!r}, which is not a plain file name")
    return name


def replace_outputs(
    folder: Path, files: Mapping[str, Contents], summary_name: str, summary: str
) -> list[Path]:
    """Put one result in a folder, remove an earlier result, and keep every other file.

    The old summary is removed first and the new one is written last, so a summary marks a complete result.
    """
    files = {**{checked_name(name): data for name, data in files.items()}, summary_name: summary.encode()}
    with naming(folder):
        if os.path.lexists(folder) or not _create(folder, files):
            _replace_files(folder, files)
    return [folder / name for name in files]


def _create(folder: Path, files: Mapping[str, Contents]) -> bool:
    """Create the folder atomically. Return False if another run has just created it."""
    staging = _partial_beside(folder)
    staging.mkdir(parents=True)
    try:
        for name, data in files.items():
            write_file(staging / name, data)
        staging.rename(folder)
    except BaseException as error:
        import shutil

        shutil.rmtree(staging, ignore_errors=True)
        if isinstance(error, OSError) and folder.is_dir():
            return False
        raise
    return True


def _partial_beside(path: Path) -> Path:
    return path.with_name(f".hintfarm-{os.urandom(6).hex()}")


def _replace_files(folder: Path, files: Mapping[str, Contents]) -> None:
    staging = folder / _STAGING
    with _locked(folder):
        earlier = _earlier_outputs(folder, files)
        staging.mkdir(exist_ok=True)
        for name, data in files.items():
            write_file(staging / name, data)
        for name in earlier:
            (folder / name).unlink(missing_ok=True)
        for name in files:
            (staging / name).replace(folder / name)
        for leftover in staging.iterdir():
            leftover.unlink()
        staging.rmdir()


def _earlier_outputs(folder: Path, new: Mapping[str, Contents]) -> list[str]:
    """Return the files of an earlier result. Binaries come last, since their names identify the others."""
    names = {path.name for path in folder.iterdir()}
    binaries = sorted(name for name in names if name.endswith(_BINARIES))
    if names.isdisjoint((REPORT, FAILURE, _STAGING)):
        if foreign := [name for name in binaries if name not in new]:
            raise RequestError(
                f"{folder / foreign[0]} is not from hintfarm, and would pass for a result; "
                "move it, or choose another folder"
            )
        return []
    # Intermediates come as a set. A lone `.mlir` beside a binary is more likely its source.
    stems = [stem for name in binaries if f"{(stem := name.rpartition('.')[0])}.s" in names]
    derived = {stem + suffix for stem in stems for suffix in _INTERMEDIATES}
    derived.update(_untouched_reproducers(folder, names))
    with suppress(OSError, ValueError, LookupError, TypeError):
        derived.update(json.loads((folder / REPORT).read_bytes())["files"])
    return [*sorted(names & {REPORT, FAILURE}), *sorted(names & derived), *binaries]


def _untouched_reproducers(folder: Path, names: set[str]) -> Iterator[str]:
    """Yield the reproducers that still match their digests. An edited one is the user's own work."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        for artifact in json.loads((folder / FAILURE).read_bytes())["artifacts"]:
            name = artifact["name"]
            if name in names and digest_of_file(folder / name).sha256 == artifact["digest"]["sha256"]:
                yield name


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        # NFS cannot lock a folder. There, two runs must not write to one folder at once.
        with suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)
