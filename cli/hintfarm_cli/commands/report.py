"""`hintfarm report` prints saved reports."""

from fnmatch import fnmatchcase
from pathlib import Path
from typing import TYPE_CHECKING

import click

from hintfarm_core.errors import RequestError

if TYPE_CHECKING:
    from hintfarm_core.v1.report_pb2 import Report

_FORMAT_VERSION = 1


@click.command("report")
@click.argument(
    "paths", metavar="PATH...", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path)
)
@click.option("--kernel", metavar="TEXT", help="Only the kernels with this in their names; * and ? work.")
def command(paths: tuple[Path, ...], kernel: str | None) -> None:
    """Print saved reports as tables. PATH is a report.json, or a folder with some in or below it."""
    from hintfarm_cli.terminal.report_tables import show_report

    matched = False
    for file in [file for path in paths for file in _report_files(path)]:
        report = _read(file)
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


def _read(path: Path) -> "Report":
    import json

    from google.protobuf import json_format

    from hintfarm_core.v1.report_pb2 import Report

    try:
        fields = json.loads(path.read_bytes())
        if not isinstance(fields, dict):
            raise ValueError("it holds no JSON object")
        report = json_format.ParseDict(fields, Report(), ignore_unknown_fields=True)
    except (ValueError, RecursionError, json_format.ParseError) as error:
        raise RequestError(f"{path} is not a report: {error}") from error
    if not (report.format_version and report.target):
        raise RequestError(f"{path} is not a report: it lacks formatVersion or target")
    if report.format_version > _FORMAT_VERSION:
        raise RequestError(f"{path} has report format {report.format_version}, which needs a newer hintfarm")
    return report
