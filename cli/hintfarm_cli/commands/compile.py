"""`hintfarm compile` compiles one file."""

import sys
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from hintfarm._models.sources import import_model, is_model
from hintfarm_cli.commands import options
from hintfarm_cli.exit_status import FAILED, USAGE_ERROR
from hintfarm_core import limits
from hintfarm_core.errors import RequestError
from hintfarm_core.text import plain

if TYPE_CHECKING:
    from hintfarm._request import Source
    from hintfarm._results import Response, Result


@click.command("compile")
@click.argument("file", type=click.Path(exists=True, dir_okay=False, allow_dash=True, path_type=Path))
@options.target_option
@click.option(
    "-o",
    "--output",
    type=click.Path(path_type=Path),
    default="hintfarm-out",
    show_default=True,
    metavar="DIR",
    help="The folder for the outputs. For one target, FILE.vmfb gets the module alone.",
)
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
    "--explain", is_flag=True, help="Print each cache key, and after a miss what has changed in it."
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
    """Compile a program or dispatch for each target. FILE is MLIR, .onnx, .pt2, or - for standard input.

    DIR/TARGET/ gets a .hsaco or .spv for each executable, report.json, for a program module.vmfb, and for a
    model its weights as module.safetensors.
    """
    from hintfarm._files import to_json
    from hintfarm_cli.terminal import summary
    from hintfarm_cli.terminal.compile_progress import CompileProgress

    source, name = read_source(file)
    is_file = output.suffix.lower() == ".vmfb" and not output.is_dir()
    if is_file and len(set(targets)) > 1:
        click.echo(f"warning: {plain(str(output))} will be a folder, as there are several targets", err=True)
        is_file = False
    if not is_file and output.exists() and not output.is_dir():
        raise RequestError(f"-o {output} is a file; name a folder, or a .vmfb for one target")
    checked = checked_source(source, targets, request, farm)
    progress = CompileProgress(targets) if sys.stderr.isatty() and not quiet else None
    with progress or nullcontext(), farm.service() as client:
        on_progress = progress.update if progress else None
        response = client.compile(
            checked, targets, on_progress=on_progress, name=name, explain=explain, **request
        )
    if not is_file:
        response.save(output)
    elif response.ok:
        _save_module(response[0], checked, output)
    if as_json:
        click.echo(to_json(response.proto), nl=False)
    verbose = not (quiet or as_json)
    for result in response:
        if verbose:
            place = str(output) if is_file else f"{output / result.target}/"
            summary.show_result(result, place, full=full_report, explain=explain)
        if not (verbose and full_report):
            summary.show_warnings(result)
    if response.ok:
        return 0
    summary.show_failures(response, None if is_file else output, source, name)
    return failure_status(response)


def failure_status(response: "Response") -> int:
    return USAGE_ERROR if any(each.proto.failure.bad_flag for each in response) else FAILED


def _save_module(result: "Result", source: "Source", path: Path) -> None:
    """Write the module, and beside it the weights that it needs."""
    from hintfarm._artifacts import contents_of
    from hintfarm._files import Contents, write_atomically
    from hintfarm._results import module_name

    contents = contents_of(result.artifacts)
    files: dict[str, Contents] = {name: contents.get(name, b"") for name in result.report.files}
    files |= import_model(source).weights_file() if is_model(source) else {}
    module = contents[module_name(result)]
    path.parent.mkdir(parents=True, exist_ok=True)
    for name, data in files.items():
        write_atomically(beside := path.with_name(f"{path.stem}.{name}"), data)
        click.echo(f"also wrote {plain(str(beside))}", err=True)
    write_atomically(path, module)


def read_source(file: Path) -> tuple[Path | bytes, str]:
    """Return the source, in a form that can be read again for diagnostics, and its display name."""
    if str(file) == "-":
        return sys.stdin.buffer.read(limits.SOURCE_BYTES + 1), "<stdin>"
    if file.is_file():
        return file, str(file)
    with file.open("rb") as pipe:
        return pipe.read(limits.SOURCE_BYTES + 1), str(file)


def checked_source(
    source: "Source", targets: tuple[str, ...], request: dict[str, Any], farm: options.FarmChoice
) -> "Source":
    """Import a model, and refuse a typo before the private farm is started.

    A named server may be newer, so it checks alone.
    """
    from hintfarm._request import Request, request_message, with_mlir

    plain_request, model = with_mlir(Request(source, targets, **request))
    if not farm.server:
        from hintfarm_core.request import canonical_options, canonical_targets, check_source_size

        message, mlir = request_message(plain_request), plain_request.source
        canonical_targets(message.targets)
        canonical_options(message.options)
        assert isinstance(mlir, Path | bytes)
        check_source_size(mlir.stat().st_size if isinstance(mlir, Path) else len(mlir))
    return model or source
