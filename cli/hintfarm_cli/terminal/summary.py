"""Prints the results of `hintfarm compile`. It does not import rich, which would slow down a cache hit."""

import os
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import click

from hintfarm._results import Response, Result
from hintfarm_cli.terminal import labels
from hintfarm_cli.text import pluralize
from hintfarm_core.text import plain
from hintfarm_core.v1.kernel_report_pb2 import HINT_FATE_DROPPED, KernelReport
from hintfarm_core.v1.report_pb2 import Report

_MAX_KERNELS = 40
_MAX_WARNINGS_OF_A_KIND = 3


def show_result(result: Result, place: str, *, full: bool, explain: bool) -> None:
    if result.ok:
        click.echo(_headline(result, place))
        if full:
            from hintfarm_cli.terminal.report_tables import show_report

            show_report(result.report)
        elif result.report.kernels:
            click.echo("\n".join(f"  {line}" for line in _overview(result.report)))
    if explain:
        parts = [("key", result.key.sha256), *((part.name, part.value) for part in result.key.parts)]
        click.echo(f"{plain(result.target)}: cache key" if result.key.sha256 else "no farm, so no cache key")
        for name, value in parts if result.key.sha256 else ():
            click.echo(f"  {plain(name):18} {plain(value)}".rstrip())
        for line in _why_it_missed(result) if result.key.sha256 and not result.cached else ():
            click.echo(f"{plain(result.target)}: miss: {plain(line)}")


def _why_it_missed(result: Result) -> list[str]:
    before, now = (
        {part.name: part.value for part in key.parts} for key in (result.proto.previous_key, result.key)
    )
    if not before:
        return ["the farm knows no earlier request of this source for this target"]
    changed = [
        f"{name} differs from this source's last request: "
        f"was {before.get(name) or 'none'}, is {now.get(name) or 'none'}"
        for name in now | before
        if before.get(name) != now.get(name)
    ]
    return changed or [
        "the key is as before: its result had failed, or was evicted or purged, or --no-cache was given"
    ]


def show_warnings(result: Result) -> None:
    report = result.report
    warnings = [("", warning) for warning in report.warnings]
    warnings += [(f"{kernel.name}: ", warning) for kernel in report.kernels for warning in kernel.warnings]
    seen: Counter[str] = Counter()
    label = f"{plain(result.target)}: {_style('warning', fg='yellow')}:"
    for where, warning in warnings:
        seen[warning.code] += 1
        if seen[warning.code] <= _MAX_WARNINGS_OF_A_KIND:
            click.echo(f"{label} {plain(f'{where}{warning.message} [{warning.code}]')}", err=True)
    for code, count in seen.items():
        if count > _MAX_WARNINGS_OF_A_KIND:
            click.echo(
                f"{label} {count - _MAX_WARNINGS_OF_A_KIND} more [{plain(code)}] in report.json", err=True
            )


def show_failures(response: Response, output: Path | None, source: Path | bytes, name: str) -> None:
    """Print each distinct failure once, with its targets. A parse error is the same for all of them."""
    from hintfarm_cli.terminal.diagnostics import failure_lines

    alike: dict[tuple[str, ...], list[Result]] = {}
    for result in response:
        if result.failure:
            alike.setdefault(tuple(failure_lines(result.failure, source, name)), []).append(result)
    for lines, results in alike.items():
        targets = plain(", ".join(result.target for result in results))
        click.echo(f"{targets}: {_style('failed', fg='red')}: " + "\n".join(lines), err=True)
        for path in (output / each.target / name for each in results for name in each.artifacts if output):
            click.echo(f"reproducer: {plain(str(path))}", err=True)


def _headline(result: Result, place: str) -> str:
    kernels = pluralize(len(result.kernels), "kernel")
    reused = sum(kernel.cached for kernel in result.kernels)
    if result.cached:
        outcome = f"{_style('cached', fg='green')}, {kernels}"
    else:
        outcome = f"{_style('compiled', fg='green')} {kernels}" + (f" ({reused} cached)" if reused else "")
    return f"{_style(plain(result.target), bold=True)}: {outcome} -> {plain(place)}"


def _overview(report: Report) -> Iterator[str]:
    with_paths = any(kernel.paths for kernel in report.kernels)
    rows = [_metrics(kernel, with_paths) for kernel in report.kernels[:_MAX_KERNELS]]
    widths = {title: max(len(title), *(len(str(row.get(title, ""))) for row in rows)) for title in rows[0]}
    titles: dict[str, int | str] = {title: title for title in widths}
    cells = [
        "".join(f"  {row.get(title, ''):>{width}}" for title, width in widths.items())
        for row in (titles, *rows)
    ]
    names = _fitted([plain(kernel.name) for kernel in report.kernels[:_MAX_KERNELS]], len(cells[0]) + 2)
    width = max(map(len, ["kernel", *names]))
    yield _style(f"{'kernel':{width}}{cells[0]}", dim=True)
    yield from (f"{name:{width}}{metrics}" for name, metrics in zip(names, cells[1:], strict=True))
    if left_out := len(report.kernels) - len(rows):
        yield f"... and {left_out} more; --report shows all"
    yield from _configurations(report)
    for variant in report.variants:
        own = sum(
            kernel.name in variant.kernels and variant.shapes in kernel.preferred_for
            for kernel in report.kernels
        )
        new = f", {own} of them not in the general variant" if variant.shapes else ""
        kernels = pluralize(len(variant.kernels), "kernel")
        yield plain(f"{variant.function} at {labels.shapes(variant)}: {kernels}{new}")
    if report.preferences:
        yield f"preferences: {labels.tally(map(labels.preference_fate, report.preferences))}"
    hints = [hint for kernel in report.kernels for hint in kernel.hints]
    loops = [loop for kernel in report.kernels for loop in kernel.loops]
    if hints:
        why = " (--report says why)" if any(hint.fate == HINT_FATE_DROPPED for hint in hints) else ""
        yield f"hints: {labels.tally(map(labels.fate, hints))}{why}"
    if loops:
        yield f"loops: {labels.tally(map(labels.action, loops))}"


def _configurations(report: Report) -> Iterator[str]:
    """Count the kernels by how their code was chosen, unless there was never a choice."""
    names = [kernel.configuration for kernel in report.kernels if kernel.configuration]
    rejected = sum(len(kernel.rejected) for kernel in report.kernels)
    if rejected or set(names) - {"IREE"}:
        why = f"; {rejected} rejected (--report says why)" if rejected else ""
        yield plain(f"configurations: {labels.tally(names)}{why}")


def _metrics(kernel: KernelReport, with_paths: bool) -> dict[str, int | str]:
    mix = {"instr": kernel.instructions.total, "matrix": kernel.instructions.matrix}
    mix |= {"paths": len(kernel.paths) or 1} if with_paths else {}
    if kernel.HasField("spirv"):
        return {"workgroup": labels.workgroup(kernel), "shared": kernel.spirv.workgroup_memory_bytes, **mix}
    used = kernel.rocdl
    spills = used.vgpr_spills + used.sgpr_spills
    return {"VGPRs": used.vgprs, "spills": spills, "LDS": used.lds_bytes, "waves": used.occupancy, **mix}


def _fitted(names: Sequence[str], taken: int) -> Sequence[str]:
    """On a terminal, shorten the names to the width that is left."""
    if not sys.stdout.isatty():
        return names
    room = max(16, (os.get_terminal_size().columns or 80) - taken)
    return [name if len(name) <= room else f"{name[: room - 1]}…" for name in names]


def _style(text: str, *, fg: str | None = None, bold: bool | None = None, dim: bool | None = None) -> str:
    return text if os.environ.get("NO_COLOR") else click.style(text, fg=fg, bold=bold, dim=dim)
