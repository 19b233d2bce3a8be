"""A build, and a check of what a build would change."""

from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path

from hintfarm._build import folder
from hintfarm._build.asking import Asker
from hintfarm._build.entries import LOCK_FILE
from hintfarm._build.ledger import JOURNAL_FILE, Ledger
from hintfarm._build.lock import Record, read_lock
from hintfarm._build.outputs import Output, Status

OnOutput = Callable[[Output], None]


def build(asker: Asker, root: Path, on_output: OnOutput) -> None:
    """Bring `root` and its lock file up to date. An interrupted build leaves a journal for the next."""
    root.mkdir(parents=True, exist_ok=True)
    with closing(Ledger(root / JOURNAL_FILE)) as ledger:
        ledger.start(_locked(root), asker.manifest.folders())
        # First, since where case is ignored a stale folder may be a wanted one by another spelling.
        for record in ledger.records(wanted=False):
            folder.remove(root, record)
            on_output(Output(Status.REMOVED, record))

        def needed(planned: Record) -> bool:
            earlier = ledger.get(planned.folder) if asker.cache else None
            if (
                not earlier
                or earlier.failure
                or earlier.inputs() != planned
                or any(folder.faults(root, earlier))
            ):
                return True
            on_output(Output(Status.UP_TO_DATE, earlier))
            return False

        with closing(asker.results(needed, download=True)) as results:
            for record, source, result in results:
                folder.save(root, record, result)
                ledger.put(record)
                status = Status.CACHED if result.cached else Status.COMPILED
                on_output(Output(status if result.ok else Status.FAILED, record, source, result.proto))
        folder.write_lock(root, ledger.records(wanted=True))
    (root / JOURNAL_FILE).unlink(missing_ok=True)


def check(asker: Asker, root: Path, on_output: OnOutput, *, files: bool) -> None:
    """Compare what the farm gives with the lock file, and if asked the files too. Nothing is written."""
    with closing(Ledger(None)) as ledger:
        ledger.start(_locked(root), asker.manifest.folders())
        for record in ledger.records(wanted=False):
            on_output(Output(Status.REMOVED, record, differences=["it is no longer in the manifest"]))
        with closing(asker.results(lambda record: True, download=False)) as results:
            for record, source, result in results:
                locked = ledger.get(record.folder)
                differences = list(_differences(locked, record))
                if files and result.ok and not differences:
                    differences = list(folder.faults(root, record))
                status = Status.DIFFERS if differences else Status.UP_TO_DATE
                status = status if result.ok else Status.FAILED
                on_output(Output(status, record, source, result.proto, differences))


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
