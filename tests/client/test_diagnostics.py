"""What the command prints of failures and reports."""

import json

import pytest

from hintfarm._files import to_json
from hintfarm._results import Result
from hintfarm.v1.compile_pb2 import Failure, TargetResult
from hintfarm.v1.report_pb2 import Report
from hintfarm_cli import run
from hintfarm_cli.terminal.diagnostics import failure_lines
from hintfarm_cli.terminal.summary import show_result, show_warnings

HOSTILE = "[bold red]x[/] :smile: \x1b]0;title\x07\r\u202e"
SPELLED_OUT = r"[bold red]x[/] :smile: \x1b]0;title\x07\r\u202e"


def failure_at(line, column, message="it is wrong"):
    position = {"line": line, "column": column}
    return Failure(message="it failed", diagnostics=[{"message": message, "position": position}])


def test_the_mark_stands_under_its_character_after_tabs_and_accents():
    source = "\t/* é */ oops".encode()
    *_, quoted, mark = failure_lines(failure_at(1, source.index(b"oops") + 1), source, "a.mlir")
    assert quoted[mark.index("^") :] == "oops"


def test_of_a_long_line_only_the_place_is_quoted():
    source = b"0" * 10**6 + b"oops" + b"0" * 10**6
    *_, quoted, mark = failure_lines(failure_at(1, 10**6 + 1), source, "a.mlir")
    assert quoted[mark.index("^") :].startswith("oops")
    assert len(quoted) < 120


@pytest.mark.parametrize(("source", "line"), [(b"ML\xefR\x0d\ntext", 2), (b"one line", 2**32 - 1)])
def test_nothing_is_quoted_from_bytecode_or_past_the_end(source, line):
    assert failure_lines(failure_at(line, 1), source, "a") == ["it failed", f"a:{line}:1: error: it is wrong"]


def test_a_diagnostic_cannot_steer_the_terminal():
    failure = failure_at(1, 1, HOSTILE)
    failure.message = failure.reproduce = HOSTILE
    assert all(line.isprintable() for line in failure_lines(failure, HOSTILE.encode(), HOSTILE))


@pytest.fixture
def report():
    hint = {
        "constants": [0, 1],
        "range": {"min": 8, "multiple": 8},
        "origin": 2,
        "fate": 3,
        "reason": HOSTILE,
    }
    kernel = {
        "name": HOSTILE,
        "hints": [hint | {"position": {"line": 4, "column": 2}, "widened_from": {"min": 8, "max": 8}}],
        "loops": [{"starts_at": "workgroup_id.x", "min_trips": 0, "max_trips": 1, "action": 4}],
        "rocdl": {"vgprs": 77, "vgpr_spills": 142},
        "warnings": [{"code": "spill", "message": HOSTILE}],
    }
    return Report(format_version=1, target="gfx942", kernels=[kernel] * 5)


def test_the_summary_keeps_names_as_text_and_groups_repeated_warnings(report, tmp_path, capsys):
    result = Result(TargetResult(target="gfx942", report=report), {})
    show_result(result, str(tmp_path), full=False, explain=False)
    show_warnings(result)
    out, err = capsys.readouterr()
    assert out.count(SPELLED_OUT) == 5
    assert "hints: 5 dropped (--report says why)" in out
    assert err.splitlines()[2:] == [
        f"gfx942: warning: {SPELLED_OUT}: {SPELLED_OUT} [spill]",
        "gfx942: warning: 2 more [spill] in report.json",
    ]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_full_report_has_each_fact_as_text(report, encoding, tmp_path, capsys):
    newer = json.loads(to_json(report)) | {"aFieldOfTomorrow": 1}
    (tmp_path / "report.json").write_text(json.dumps(newer), encoding=encoding)
    assert run(["report", str(tmp_path / "report.json")]) == 0
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert {
        SPELLED_OUT,
        f"const0+const1 8..%8 source 4:2 dropped: {SPELLED_OUT}; widened from 8",
        "workgroup_id.x 0..1 made conditional",
        "spills 142 VGPRs, 0 SGPRs",
        f"warning: {SPELLED_OUT} [spill]",
    } <= set(lines)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "not a report"),
        ("[1]", "not a report"),
        ('{"results": []}', "not a report"),
        ('{"formatVersion": 1, "target": "gfx942", "kernels": 7}', "not a report"),
        ('{"formatVersion": 2, "target": "gfx942"}', "newer hintfarm"),
    ],
)
def test_another_file_is_not_taken_for_a_report(text, words, tmp_path, capsys):
    (tmp_path / "file.json").write_text(text)
    assert run(["report", str(tmp_path / "file.json")]) == 2
    assert words in capsys.readouterr().err
