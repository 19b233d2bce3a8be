"""Expands a manifest's paths and globs to files, and derives the names of their outputs."""

import glob
import os
import stat
from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path, PurePath
from typing import NamedTuple

from hintfarm_core.errors import RequestError

# Paths stay strings here: Path objects for 10,000 files would take more memory than the rest of a build.
# ruff: noqa: PTH112, PTH116, PTH118, PTH122, PTH207


class Source(NamedTuple):
    # The path below the last folder that its pattern spells out, without the suffix.
    name: str
    path: str


def match(pattern: str, folder: Path, output: Path | None = None) -> Iterator[Source]:
    """Yield the files that a path or glob names, in sorted order. A glob does not look into `output`."""
    if not pattern or not pattern.isprintable():
        raise RequestError(f"{pattern!r} is not a path; write / between folders")
    parts = PurePath(pattern).parts
    if os.path.isdir(folder / pattern):
        raise RequestError(
            f"{pattern!r} is a folder; write {str(PurePath(pattern, '*.mlir'))!r} for its files"
        )
    if os.path.lexists(folder / pattern) or not glob.has_magic(pattern):
        yield Source(
            PurePath(pattern).stem, os.path.join(os.path.realpath((folder / pattern).parent), parts[-1])
        )
        return
    fixed = list(takewhile(lambda part: not glob.has_magic(part), parts))
    root = os.path.realpath(folder.joinpath(*fixed))
    # Intermediates and reproducers are MLIR files too, and must not become the next build's sources.
    skipped = os.path.relpath(os.path.realpath(output), root) + os.sep if output else ()
    for found in sorted(glob.iglob(os.path.join(*parts[len(fixed) :]), root_dir=root, recursive=True)):
        path = os.path.join(root, found)
        if not found.startswith(skipped) and not os.path.isdir(path):
            yield Source(os.path.splitext(found)[0].replace(os.sep, "/"), path)


def readable_size(path: str) -> int:
    """Return a file's size, or raise RequestError if the file cannot be read."""
    try:
        status = os.stat(path)
    except OSError as error:
        raise RequestError(f"{error.strerror}{_nearest(path)}") from error
    if not stat.S_ISREG(status.st_mode) or not os.access(path, os.R_OK):
        raise RequestError("not a readable file")
    return status.st_size


def _nearest(path: str) -> str:
    import difflib

    folder, name = os.path.split(path)
    nearest = difflib.get_close_matches(name, glob.glob("*", root_dir=folder), n=1)
    return f"; did you mean {nearest[0]!r}?" if nearest and nearest != [name] else ""
