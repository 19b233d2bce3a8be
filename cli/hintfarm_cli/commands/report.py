"""`hintfarm report` prints saved reports."""

from fnmatch import fnmatchcase
from pathlib import Path

import click

from hintfarm_core.errors import RequestError


@click.command("report")
@click.argument(
    "paths", metavar="PATH...", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path)
)
@click.option("--kernel", metavar="TEXT", help="Only the kernels with this in their names; * and ? work.")
def command(paths: tuple[Path, ...], kernel: str | None) -> None:
    """Print saved reports as tables. PATH is a report.json, or a folder with some in or below it."""
    from hintfarm._saved import read_report
    from hintfarm_cli.terminal.report_tables import show_report

    matched = False
    for file in [file for path in paths for file in _report_files(path)]:
        report = read_report(file)
        if kernel is not None:
            chosen = [each for each in report.kernels if fnmatchcase(each.name, f"*{kernel}*")]
            if not chosen:
                continue
            report.ClearField("kernels")
            report.kernels.extend(chosen)
        if matched:
            click.echo()
        matched = True
        show_report(report)
    if not matched:
        raise RequestError(f"no kernel has {kernel!r} in its name")


def _report_files(path: Path) -> list[Path]:
    files = sorted(path.rglob("report.json")) if path.is_dir() else [path]
    if not files:
        raise RequestError(f"there is no report.json in or below {path}")
    return files
