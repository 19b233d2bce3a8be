"""Hashes the code that a module can run: its own and, at any depth, that of the modules which it imports.

Comments, docstrings and blank lines are left out. The text is scanned and not parsed, as that is ten times
quicker and gives the same hash under every Python version. A test holds the scan to Python's own parser.
"""

import hashlib
import re
from functools import cache
from pathlib import Path

import hintfarm_core

_PACKAGES = {
    "hintfarm_core": Path(hintfarm_core.__file__).parent,
    "hintfarm_pipelines": Path(__file__).parent,
}
_LONG_STRING = r'"""(?:[^"\\]+|\\.|"(?!""))*+"""'
_SHORT_STRING = r""""(?:[^"\\\n]+|\\.)*+"|'(?:[^'\\\n]+|\\.)*+'"""
_TOKENS = re.compile(
    # A docstring opens a file, or is all of the line after a `def` or a `class`.
    rf"(?:\A|(?P<colon>:)\n *){_LONG_STRING}(?=\n)"
    rf"|(?P<string>{_LONG_STRING}|{_SHORT_STRING})"
    r"|\s*+#[^\n]*|\n(?=\n)",
    re.DOTALL,
)
_IMPORT = re.compile(r"^ *(?:from (hintfarm_[\w.]+) import (\([^)]*\)|.*)|import (hintfarm_[\w.]+))", re.M)


def revision_of(module: str) -> str:
    revision = hashlib.sha256()
    for name in sorted(modules_run_by(module)):
        revision.update(hashlib.sha256(f"{name}\n{code_of(name)}".encode()).digest())
    return revision.hexdigest()[:16]


def modules_run_by(module: str) -> set[str]:
    found, waiting = set(), [module]
    while waiting:
        if (name := waiting.pop()) not in found and _file_of(name):
            found.add(name)
            waiting.append(name.rpartition(".")[0])
            for package, members, plain in _IMPORT.findall(code_of(name)):
                waiting += [package, plain, *(f"{package}.{each}" for each in re.findall(r"\w+", members))]
    return found


@cache
def code_of(module: str) -> str:
    path = _file_of(module)
    assert path is not None
    return _TOKENS.sub(lambda token: token["string"] or token["colon"] or "", path.read_text("utf-8")).strip()


@cache
def _file_of(module: str) -> Path | None:
    package, *parts = module.split(".")
    if package not in _PACKAGES:
        return None
    path = _PACKAGES[package].joinpath(*parts)
    return next(filter(Path.is_file, (path / "__init__.py", path.with_suffix(".py"))), None)
