"""`hintfarm compile` compiles one file."""

import sys
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import click

from hintfarm_cli.commands import options
from hintfarm_cli.exit_status import FAILED
from hintfarm_core import limits


@click.command("compile")
@click.argument("file", type=click.Path(exists=True, dir_okay=False, allow_dash=True, path_type=Path))
@options.target_option
@options.output_option
@options.hint_option
@options.prefer_option
@options.pipeline_option
@options.flag_option
@options.tuning_spec_option
@options.compiler_version_option
@options.guards_option
@options.intermediates_option
@options.timeout_option
@options.cache_option
@click.option(
    "--report", "full_report", is_flag=True, help="Print the whole report, as `hintfarm report` does."
)
@click.option(
    "--explain", is_flag=True, help="Print the parts of each cache key, to see why a request missed."
)
@click.option("-q", "--quiet", is_flag=True, help="Print only warnings and failures.")
@options.json_option
@options.farm_options
def command(
    file: Path,
    targets: tuple[str, ...],
    output: Path,
    full_report: bool,
    explain: bool,
    quiet: bool,
    as_json: bool,
    farm: options.FarmChoice,
    **request: Any,
) -> int:
    """Compile an MLIR program or dispatch for each target. FILE is text or bytecode, or - for standard input.

    DIR/TARGET/ gets a .hsaco or .spv for each executable, report.json, and for a program module.vmfb.
    """
    from hintfarm._files import to_json
    from hintfarm_cli.terminal import summary
    from hintfarm_cli.terminal.compile_progress import CompileProgress

    source, name = read_source(file)
    if not farm.server:
        check_request(source, targets, request)
    progress = CompileProgress(targets) if sys.stderr.isatty() and not quiet else None
    with progress or nullcontext(), farm.service() as client:
        on_progress = progress.update if progress else None
        response = client.compile(source, targets, on_progress=on_progress, **request)
    response.save(output)
    if as_json:
        click.echo(to_json(response.proto), nl=False)
    verbose = not (quiet or as_json)
    for result in response:
        if verbose:
            summary.show_result(result, output / result.target, full=full_report, explain=explain)
        if not (verbose and full_report):
            summary.show_warnings(result)
    if response.ok:
        return 0
    summary.show_failures(response, output, source, name)
    return FAILED


def read_source(file: Path) -> tuple[Path | bytes, str]:
    """Return the source, in a form that can be read again for diagnostics, and its display name."""
    if str(file) == "-":
        return sys.stdin.buffer.read(limits.SOURCE_BYTES + 1), "<stdin>"
    if file.is_file():
        return file, str(file)
    with file.open("rb") as pipe:
        return pipe.read(limits.SOURCE_BYTES + 1), str(file)


def check_request(source: Path | bytes, targets: tuple[str, ...], request: dict[str, Any]) -> None:
    """Refuse a typo before the private farm is started. A named server may be newer, so it checks alone."""
    from hintfarm._request import Request, request_message
    from hintfarm_core.request import canonical_options, canonical_targets, check_source_size

    message = request_message(Request(source, targets, **request))
    canonical_targets(message.targets)
    canonical_options(message.options)
    check_source_size(source.stat().st_size if isinstance(source, Path) else len(source))
