"""Runs a build, or checks what a build would change."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
import sqlite3
from hintfarm_core.errors import RequestError
from pathlib import Path

from hintfarm._build import folder
from hintfarm._build.compiler import ManifestCompiler
from hintfarm._build.entries import LOCK_FILE
from hintfarm._build.journal import JOURNAL_FILE, Journal
from hintfarm._build.lock import Record, read_lock
from hintfarm._build.outputs import Output, Status
from hintfarm._files import REPORT
from hintfarm._saved import read_report
from hintfarm_core.errors import RequestError

OnOutput = Callable[[Output], None]


def build(compiler: ManifestCompiler, root: Path, on_output: OnOutput) -> None:
    """Bring `root` and its lock file up to date. An interrupted build leaves a journal for the next."""
    root.mkdir(parents=True, exist_ok=True)
    with _journal(root / JOURNAL_FILE) as journal:
        journal.start(_locked(root), compiler.manifest.folders())
        # Remove first: if the file system ignores case, a stale folder may be the same as a wanted one.
        for record in _stale(compiler, journal):
            folder.remove(root, record)
            on_output(Output(Status.REMOVED, record))

        def needed(planned: Record) -> bool:
            earlier = journal.get(planned.folder) if compiler.cache else None
            if not earlier or earlier.failure or earlier.inputs() != planned:
                return True
            if any(folder.mismatches(root, earlier)):
                return True
            try:
                report = read_report(root / earlier.folder / REPORT)
            except RequestError:
                return True
            on_output(Output(Status.UP_TO_DATE, earlier, report=report))
            return False

        with closing(compiler.results(needed, download=True)) as results:
            for record, source, result in results:
                folder.save(root, record, result)
                journal.put(record)
                status = Status.CACHED if result.cached else Status.COMPILED
                status = status if result.ok else Status.FAILED
                on_output(Output(status, record, source, result.proto, report=result.report))
        folder.write_lock(root, journal.records(wanted=None if compiler.manifest.is_part else True))
    (root / JOURNAL_FILE).unlink(missing_ok=True)


def check(compiler: ManifestCompiler, root: Path, on_output: OnOutput, *, files: bool) -> None:
    """Compare what the farm gives with the lock file, and if asked the files too. Nothing is written."""
    with _journal(None) as journal:
        journal.start(_locked(root), compiler.manifest.folders())
        for record in _stale(compiler, journal):
            on_output(Output(Status.REMOVED, record, differences=["it is no longer in the manifest"]))
        with closing(compiler.results(lambda record: True, download=False)) as results:
            for record, source, result in results:
                locked = journal.get(record.folder)
                differences = list(_differences(locked, record))
                if files and result.ok and not differences:
                    differences = list(folder.mismatches(root, record))
                status = Status.DIFFERS if differences else Status.UP_TO_DATE
                status = status if result.ok else Status.FAILED
                on_output(Output(status, record, source, result.proto, differences, result.report))


@contextmanager
def _journal(path: Path | None) -> Iterator[Journal]:
    try:
        with closing(Journal(path)) as journal:
            yield journal
    except sqlite3.OperationalError as error:
        raise RequestError(f"{path or 'the temporary folder'}: {error}") from error


def _stale(compiler: ManifestCompiler, journal: Journal) -> Iterator[Record]:
    """Yield the outputs that have left the manifest. A part of it leaves all others alone."""
    return iter(()) if compiler.manifest.is_part else journal.records(wanted=False)


def _locked(root: Path) -> Iterator[Record]:
    return read_lock(root / LOCK_FILE) if (root / LOCK_FILE).exists() else iter(())


def _differences(locked: Record | None, rebuilt: Record) -> Iterator[str]:
    if locked is None:
        yield f"it is not in {LOCK_FILE}"
        return
    for field, old, new in zip(Record._fields, locked, rebuilt, strict=True):
        if old == new or field == "artifacts":
            continue
        elif field in ("source", "tuning_spec", "kernels"):
            yield f"{field} changed"
        else:
            yield f"{field} changed from {old or 'none'} to {new or 'none'}"
    names = sorted(locked.artifacts | rebuilt.artifacts)
    if changed := [name for name in names if locked.artifacts.get(name) != rebuilt.artifacts.get(name)]:
        more = f" and {len(changed) - 3} more" if len(changed) > 3 else ""
        yield f"{', '.join(changed[:3])}{more} would change"
