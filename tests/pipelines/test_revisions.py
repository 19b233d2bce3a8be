import ast
import io
import shutil
import subprocess
import sys
import tokenize
from pathlib import Path

import grimp
import pytest

import hintfarm_pipelines
from hintfarm_pipelines import revisions

ENTRIES = [f"hintfarm_pipelines.{name}" for name in ("steps", "program.front_step", "kernel.attempts")]


def tokens(text, without=()):
    """Each token with its column, and whether it begins a line."""
    found = tokenize.generate_tokens(io.StringIO(text).readline)
    code = [each for each in found if each.string.strip() and each.type != tokenize.COMMENT]
    lines = [0, *(each.end[0] for each in code)]
    pairs = zip(code, lines, strict=False)
    return [
        (each.string, each.start[1], each.start[0] > line)
        for each, line in pairs
        if each.start not in without
    ]


def test_the_scan_drops_nothing_but_comments_and_docstrings():
    for module in revisions.modules_run_by(ENTRIES[0]):
        text = revisions._file_of(module).read_text()
        holders = [
            n for n in ast.walk(ast.parse(text)) if isinstance(n, ast.Module | ast.ClassDef | ast.FunctionDef)
        ]
        docstrings = {(n.body[0].lineno, n.body[0].col_offset) for n in holders if ast.get_docstring(n)}
        kept = tokens(revisions.code_of(module))
        # A generated module has a comment above its docstring.
        assert kept in (tokens(text, docstrings), *[tokens(text)] * module.endswith("_pb2")), module


def test_the_scan_finds_every_module_that_an_import_graph_does():
    graph = grimp.build_graph("hintfarm_pipelines", "hintfarm_core", cache_dir=None)
    for entry in ENTRIES:
        assert graph.find_upstream_modules(entry) <= revisions.modules_run_by(entry)


@pytest.mark.parametrize(
    ("file", "old", "new", "changed"),
    [
        (
            "kernel/stages.py",
            'def read(build: Build) -> None:\n    """',
            '# Why.\n\ndef read(build: Build) -> None:\n    """Now. ',
            [],
        ),
        ("program/link.py", "def link(", "EDITED = 1\ndef link(", ["all"]),
        ("program/front.py", '"nothing-public"', '"nothing # public"', ["all", "front"]),
        ("rewrites/ranges/loops.py", "\ndef ", "\nEDITED = 1\ndef ", ["all", "kernel"]),
    ],
)
def test_an_edit_changes_the_revisions_of_the_steps_that_run_it(tmp_path, file, old, new, changed):
    path = shutil.copytree(hintfarm_pipelines.__path__[0], tmp_path / "hintfarm_pipelines") / file
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1))
    script = f"from hintfarm_pipelines.revisions import *; print(*map(revision_of, {ENTRIES}))"
    edited = subprocess.check_output([sys.executable, "-c", script], cwd=Path(tmp_path), text=True).split()
    steps = zip(("all", "front", "kernel"), ENTRIES, edited, strict=True)
    assert [name for name, entry, revision in steps if revision != revisions.revision_of(entry)] == changed
