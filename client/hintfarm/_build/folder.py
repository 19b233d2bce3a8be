"""Saves, verifies and removes the files in a build's output folder."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from hintfarm._build.entries import LOCK_FILE
from hintfarm._build.lock import Record, lock_text
from hintfarm._files import FAILURE, REPORT, naming
from hintfarm._results import Result
from hintfarm_core.content import digest_of_file


def save(root: Path, record: Record, result: Result) -> None:
    # Without its times a report is reproducible, and so is the whole folder.
    for report in (result.report, *result.report.kernels) if result.ok else ():
        report.ClearField("stages")
    result.save(root / record.folder)


def mismatches(root: Path, record: Record) -> Iterator[str]:
    """Yield each way in which the files of a compiled output differ from its record."""
    folder = root / record.folder
    if not (folder / REPORT).is_file():
        yield f"{REPORT} is missing"
    for name, sha256 in record.artifacts.items():
        if not (folder / name).is_file():
            yield f"{name} is missing"
        elif digest_of_file(folder / name).sha256 != sha256:
            yield f"{name} has been changed"


def remove(root: Path, record: Record) -> None:
    """Remove an output's own files, and the folders that this leaves empty."""
    folder = root / record.folder
    for name in (REPORT, FAILURE, *record.artifacts):
        (folder / name).unlink(missing_ok=True)
    with suppress(OSError):
        while folder != root:
            folder.rmdir()
            folder = folder.parent


def write_lock(root: Path, records: Iterable[Record]) -> None:
    partial = root / f".{LOCK_FILE}-partial"
    with naming(root / LOCK_FILE), partial.open("w", encoding="utf-8", newline="\n") as file:
        file.writelines(lock_text(records))
    partial.replace(root / LOCK_FILE)
