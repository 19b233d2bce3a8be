"""`hintfarm run` compiles a program, calls it, and can check its results."""

import json
from pathlib import Path
from typing import Any

import click

from hintfarm._models.sources import import_model, is_model
from hintfarm_cli.commands import options, run_options
from hintfarm_cli.commands.compile import checked_source, failure_status, read_source
from hintfarm_cli.exit_status import FAILED
from hintfarm_cli.text import pluralize
from hintfarm_core.comparison.formatting import duration
from hintfarm_core.errors import RequestError
from hintfarm_core.targets import LOCAL
from hintfarm_core.text import plain
from hintfarm_runtime.errors import CrashError
from hintfarm_runtime.job import run_function
from hintfarm_runtime.settings import CallOutcome, Execution, Invocation

FORMAT_VERSION = 1


@click.command("run")
@click.argument("file", type=click.Path(exists=True, dir_okay=False, allow_dash=True, path_type=Path))
@click.option(
    "-t",
    "--target",
    "targets",
    multiple=True,
    required=True,
    metavar="TARGET",
    help="A GPU, such as gfx942 or vulkan, or local for this machine's Vulkan device.",
)
@click.option(
    "--function", default="", metavar="NAME", help="The function to call. Default: main, or the only one."
)
@click.option(
    "--input",
    "inputs",
    multiple=True,
    metavar="VALUE",
    help="An argument, as for iree-run-module: 2x2xf32=1,2,3,4 or @x.npy. Repeatable.",
)
@click.option(
    "--output", "outputs", multiple=True, metavar="PATH.npy", help="A file for a result. Repeatable."
)
@click.option("--check", is_flag=True, help="Run IREE's CPU backend too, and fail on a difference.")
@run_options.device_options
@options.hint_option
@options.prefer_option
@options.pipeline_option
@options.flag_option
@options.tuning_spec_option
@options.compiler_version_option
@options.guards_option
@options.timeout_option
@options.cache_option
@click.option("-q", "--quiet", is_flag=True, help="Print only warnings and failures.")
@options.json_option
@options.farm_options
def command(
    file: Path,
    targets: tuple[str, ...],
    function: str,
    inputs: tuple[str, ...],
    outputs: tuple[str, ...],
    check: bool,
    quiet: bool,
    as_json: bool,
    farm: options.FarmChoice,
    **request: Any,
) -> int:
    """Compile a program or model, and call it on a device that fits, or for AMD on the emulator.

    With no --input, it is called with made-up inputs at the edges of the hints. The exit status is 1 if the
    compile or a call fails, or if --check finds a difference.
    """
    from hintfarm._blobs import read_source as read_mlir
    from hintfarm._local_devices import local_target
    from hintfarm_cli.terminal import summary

    source, name = read_source(file)
    model = import_model(source) if is_model(source) else None
    settings = run_options.take_settings(request, [model] if model else [])
    if len(targets) > 1:
        raise RequestError("run takes one target; `hintfarm compare --run` takes several")
    if inputs and settings.at:
        raise RequestError("--run-at chooses the sizes of made-up inputs, so it cannot go with --input")
    if targets[0].strip().lower().partition("+")[0] == LOCAL:
        targets = (local_target(targets[0], settings.device),)
    paths = _output_paths(outputs)
    checked = checked_source(model or source, targets, request, farm)
    if model and not settings.parameters:
        settings = settings._replace(parameters=[("", file)])
    with farm.service() as client:
        response = client.compile(checked, targets, **request)
    summary.show_warnings(response[0])
    if not response.ok:
        summary.show_failures(response, None, source, name)
        return failure_status(response)
    reference = (read_mlir(model.mlir if model else source), request["flags"]) if check else None
    try:
        execution = run_function(response[0], Invocation(function, inputs, paths, reference), settings)
    except CrashError as error:
        click.echo(f"error: {error}", err=True)
        return FAILED
    if as_json:
        click.echo(_to_json(response[0].target, execution))
    elif not quiet:
        click.echo(_to_text(execution, with_results=bool(inputs or not check), outputs=paths))
    for call in (each for each in execution.calls if each.fault):
        click.echo(plain(f"error: {_signature(execution, call)}: {call.fault}"), err=True)
    return FAILED if any(each.fault for each in execution.calls) else 0


def _output_paths(texts: tuple[str, ...]) -> list[Path]:
    """Check the paths now, so that a wrong one does not waste the run. `iree-run-module` wants an @ first."""
    paths = [Path(text.removeprefix("@")) for text in texts]
    if len({path.resolve() for path in paths}) < len(paths):
        raise RequestError("two outputs go to the same file")
    for path in paths:
        if path.is_dir() or path.suffix.lower() != ".npy":
            raise RequestError(f"--output {path}: a result is written to a file whose name ends in .npy")
        path.parent.mkdir(parents=True, exist_ok=True)
    return paths


def _signature(execution: Execution, call: CallOutcome) -> str:
    return f"{execution.function}({', '.join(call.inputs)})"


def _to_text(execution: Execution, with_results: bool, outputs: list[Path]) -> str:
    lines = [f"ran on {execution.device}"]
    for call in execution.calls:
        instructions = sum(int(kernel["instructions"]) for kernel in call.kernels)
        cost = (
            pluralize(instructions, "wave instruction") if execution.is_emulated else duration(call.seconds)
        )
        verdict = "" if call.max_difference is None else f", agrees with the CPU to {call.max_difference:.2g}"
        lines.append(f"{_signature(execution, call)}: {'FAILED' if call.fault else cost + verdict}")
        if call is execution.calls[-1]:
            for place, result in enumerate(call.results):
                if place < len(outputs):
                    lines.append(f"result[{place}]: {result.partition('=')[0]} -> {outputs[place]}")
                elif with_results:
                    lines.append(f"result[{place}]: {result}")
    return "\n".join(map(plain, [*lines, *execution.notes]))


def _to_json(target: str, execution: Execution) -> str:
    def camel_case(fields: dict[str, Any]) -> dict[str, Any]:
        return {key[0] + key.title().replace("_", "")[1:]: value for key, value in fields.items()}

    document = {
        "formatVersion": FORMAT_VERSION,
        "ok": not any(call.fault for call in execution.calls),
        "target": target,
        "function": execution.function,
        "device": execution.device,
        "emulated": execution.is_emulated,
        "notes": execution.notes,
        "calls": [
            camel_case(call._asdict()) | {"kernels": list(map(camel_case, call.kernels))}
            for call in execution.calls
        ],
    }
    return json.dumps(document, indent=2)
