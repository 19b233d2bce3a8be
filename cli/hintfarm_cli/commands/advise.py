"""`hintfarm advise` searches for useful hints, or proposes preferences."""

import json
import shlex
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TextIO

import click

from hintfarm._models.sources import import_model, is_model
from hintfarm_cli.commands import options
from hintfarm_cli.comparison.advice import BOUNDS, DIVISORS, EFFECTS, Advice, Advisor, Effect
from hintfarm_cli.comparison.seen_shapes import LEAST_SHARE, Proposal, propose
from hintfarm_cli.text import pluralize
from hintfarm_core.errors import RequestError
from hintfarm_core.text import plain
from hintfarm_core.v1.report_pb2 import INPUT_FORM_PROGRAM, Report

FORMAT_VERSION = 1
PROMISE = (
    "A hint is a promise that the caller must keep, by padding its inputs if need be. A module refuses a "
    "call that breaks one; a raw kernel, or a module without guards, may give a wrong answer."
)
_PREFERRED = (
    "A module with these still serves every other shape. `hintfarm compare --prefer-set '' --prefer-set "
    "PREFERENCE --run --run-at HINT` measures what one gains."
)
_STATIC = "These gains are static. `hintfarm compare --hint-set '' --hint-set HINTS --run` measures them."
# For each metric, the sentence for a gain and the sentence for a cost.
_WORDS = {
    "matrix_cores": ("moves {} onto the matrix cores", "moves {} off the matrix cores"),
    "spills": ("cuts the spills of {}", "adds spills to {}"),
    "occupancy": ("raises the occupancy of {}", "lowers the occupancy of {}"),
    "loops": ("removes loops from {}", "adds loops to {}"),
}


@click.command("advise")
@click.argument("file", type=options.FILE)
@click.option("-t", "--target", required=True, metavar="TARGET", help="A GPU, such as gfx942.")
@click.option(
    "--shapes",
    type=click.File(encoding="utf-8-sig", errors="replace"),
    help="Propose preferences from this file, which has a line such as 1x32 for each call that a server saw.",
)
@options.hint_option
@options.pipeline_option
@options.flag_option
@options.tuning_spec_option
@options.compiler_version_option
@options.timeout_option
@click.option("--each-input", is_flag=True, help="Try each input's dimensions apart. It takes more tries.")
@click.option(
    "--max-tries",
    type=click.IntRange(min=1),
    default=32,
    show_default=True,
    help="The most hint sets to compile.",
)
@options.json_option
@options.farm_options
def command(
    farm: options.FarmChoice,
    file: Path,
    target: str,
    shapes: TextIO | None,
    hints: Sequence[str],
    each_input: bool,
    max_tries: int,
    as_json: bool,
    **settings: Any,
) -> None:
    """Find the weakest hints on a program's dynamic dimensions that bring each gain.

    The advice is on top of the hints that you give. With --shapes, it proposes preferences instead.
    """
    from rich.console import Console
    from rich.text import Text

    source = import_model(file) if is_model(file) else file.read_bytes()
    with farm.service() as client, Console(stderr=True).status("compiling") as status:

        def compile_(more: Sequence[str]) -> Report | None:
            status.update(Text(plain(f"trying {' '.join(more)}")))
            result = client.compile(source, [target], hints=[*hints, *more], download=False, **settings)[0]
            return result.report if result.ok else None

        baseline = client.compile(source, [target], hints=hints, download=False, **settings)[0]
        baseline.raise_on_failure()
        if baseline.report.form != INPUT_FORM_PROGRAM:
            raise RequestError(f"{file} is a dispatch, and advice is on the inputs of a whole program")
        if shapes:
            proposals = propose(shapes.read(), baseline.report)
            status.stop()
            click.echo(_proposals_to_json(proposals) if as_json else _proposals_to_text(proposals))
            return
        advisor = Advisor(baseline.report, compile_, max_tries, each_input)
        found = advisor.advise()
    click.echo(_to_json(advisor, found) if as_json else _to_text(advisor, found, baseline.report))


def _proposals_to_text(proposals: Sequence[Proposal]) -> str:
    if not proposals:
        return f"No shape has {LEAST_SHARE:.0%} of the work, so none is worth kernels of its own."
    words = [f"--prefer {shlex.quote(plain(each.preference))}" for each in proposals]
    lines = [
        f"    {each.share:4.0%} of the work, in {pluralize(each.calls, 'call')}: {plain(each.preference)}"
        for each in proposals
    ]
    return "\n".join([click.style(" ".join(words), bold=True), *lines, "", click.wrap_text(_PREFERRED, 78)])


def _proposals_to_json(proposals: Sequence[Proposal]) -> str:
    document = {"preferences": [each._asdict() for each in proposals], "note": _PREFERRED}
    return json.dumps({"formatVersion": FORMAT_VERSION, **document}, indent=2)


def _to_text(advisor: Advisor, found: Sequence[Advice], baseline: Report) -> str:
    if not advisor.dimensions:
        return "No input has a dynamic dimension, so there is nothing to hint."
    contractions = [kernel for kernel in baseline.kernels if kernel.contraction]
    start = f"As given, on {baseline.target}: {pluralize(len(baseline.kernels), 'kernel')}"
    if contractions:
        matrix = sum(bool(kernel.instructions.matrix) for kernel in contractions)
        start += f", with {matrix} of {pluralize(len(contractions), 'matmul')} on the matrix cores"
    blocks = [start + "."]
    for advice in found:
        pasted = " ".join(f"--hint {shlex.quote(plain(hint))}" for hint in advice.hints)
        lines = [*_sentences(advice.gains, 0), *(f"but {line}" for line in _sentences(advice.costs, 1))]
        blocks.append("\n    ".join([click.style(pasted, bold=True), *lines]))
    summary = f"Tried {pluralize(advisor.tries, 'hint set')}"
    summary += f", with divisors to {DIVISORS[-1]} and bounds from {BOUNDS[-1]}"
    summary += f"; {advisor.failed_tries} did not compile." if advisor.failed_tries else "."
    if advisor.cut_short:
        summary += " The search was cut short: a higher --max-tries may find weaker hints."
    closing = [f"{summary} {_STATIC}", PROMISE] if found else [f"{summary} None brought a gain."]
    return "\n\n".join([*blocks, *(click.wrap_text(text, 78) for text in closing)])


def _sentences(effects: Sequence[Effect], column: int) -> list[str]:
    counts = Counter(effect.metric for effect in effects)
    return [
        _WORDS[metric][column].format(
            pluralize(counts[metric], "matmul" if metric == "matrix_cores" else "kernel")
        )
        for metric in EFFECTS
        if counts[metric]
    ]


def _to_json(advisor: Advisor, found: Sequence[Advice]) -> str:
    document = {
        "formatVersion": FORMAT_VERSION,
        "advice": [
            {
                "hints": advice.hints,
                "gains": [effect._asdict() for effect in advice.gains],
                "costs": [effect._asdict() for effect in advice.costs],
            }
            for advice in found
        ],
        "tries": advisor.tries,
        "failedTries": advisor.failed_tries,
        "cutShort": advisor.cut_short,
        "note": PROMISE,
    }
    return json.dumps(document, indent=2)
