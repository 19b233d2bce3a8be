"""`hintfarm build` builds a manifest."""

import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

import click

from hintfarm_cli.commands.options import (
    FILE,
    FarmChoice,
    cache_option,
    farm_options,
    json_option,
    output_option,
)
from hintfarm_cli.exit_status import FAILED
from hintfarm_cli.text import pluralize
from hintfarm_core.content import check_pin_name
from hintfarm_core.targets import parse_target

if TYPE_CHECKING:
    from hintfarm._build.compiler import ManifestCompiler
    from hintfarm._build.warning_policy import WarningPolicy


@click.command()
@click.argument("manifest", type=FILE)
@output_option
@click.option(
    "--check",
    is_flag=True,
    help="Write nothing, and fail if a rebuild would change the lock file or an output.",
)
@click.option(
    "--check-lock", is_flag=True, help="As --check, where only the lock file is kept and not the outputs."
)
@click.option(
    "--list",
    "only_list",
    is_flag=True,
    help="Check the manifest and print its outputs' folders. Needs no farm.",
)
@click.option(
    "--pin", metavar="NAME", help="Have the farm keep the artifacts under this name, if all compiled."
)
@click.option(
    "--only", multiple=True, metavar="GLOB", help="Only the outputs in or below such folders. Repeatable."
)
@click.option("-t", "--target", "targets", multiple=True, metavar="TARGET", help="Only this one. Repeatable.")
@click.option(
    "--fail-on", multiple=True, metavar="CODE", help="Fail on a warning such as spill, or on all. Repeatable."
)
@click.option(
    "--accept", multiple=True, metavar="CODE[:OUTPUT[:KERNEL]]", help="A known warning. Repeatable."
)
@cache_option
@json_option
@farm_options
def command(
    manifest: Path,
    output: Path,
    check: bool,
    check_lock: bool,
    only_list: bool,
    pin: str | None,
    only: tuple[str, ...],
    targets: tuple[str, ...],
    fail_on: tuple[str, ...],
    accept: tuple[str, ...],
    cache: bool,
    as_json: bool,
    farm: FarmChoice,
) -> int:
    """Compile everything that a manifest lists.

    Each output goes to DIR/SOURCE[/HINT_SET][/FLAG_SET]/TARGET/, and its digests to DIR/hintfarm.lock. A
    build goes on past failures, does only what an earlier run has left, and removes outputs that the manifest
    no longer has. The smallest manifest is:

    \b
        format_version = 1
        [[build]]
        sources = ["models/*.mlir"]
        targets = ["gfx942", "vulkan"]
    """
    from hintfarm._build.entries import LOCK_FILE
    from hintfarm._build.manifest import read_manifest
    from hintfarm._build.warning_policy import WarningPolicy, parse_acceptance, parse_code

    if check + check_lock + only_list > 1 or (only_list and as_json):
        raise click.UsageError("Give only one of --check, --check-lock and --list; --list has no --json.")
    if pin is not None and (check_lock or only_list or farm.local):
        raise click.UsageError("--pin needs a farm and the outputs, so not --local, --check-lock or --list.")
    if pin is not None and (only or targets):
        raise click.UsageError("--pin keeps a whole build, so it takes neither --only nor --target.")
    codes = frozenset(parse_code(code) for each in fail_on for code in each.split(","))
    policy = WarningPolicy(codes, tuple(map(parse_acceptance, accept)))
    pin = None if pin is None else check_pin_name(pin)
    work = read_manifest(manifest, output).part(only, [parse_target(each).name for each in targets])
    if only_list:
        for folder in work.folders():
            click.echo(folder)
        return 0
    if (check or check_lock) and not (output / LOCK_FILE).exists():
        click.echo(f"{output / LOCK_FILE} does not exist; build first, or name the folder with -o", err=True)
        return FAILED
    from hintfarm._build.compiler import ManifestCompiler
    from hintfarm._build.pinning import pin_build
    from hintfarm._client import Client

    with farm.client() if pin else farm.service() as client:
        compiler = ManifestCompiler(client, work, cache=cache)
        status = _run(compiler, output, check or check_lock, not check_lock, as_json, policy)
        if pin and not status:
            assert isinstance(client, Client)
            click.echo(f"pinned {pluralize(pin_build(client, output, pin), 'file')} as {pin}", err=as_json)
        return status


def _run(
    compiler: "ManifestCompiler", root: Path, check: bool, files: bool, as_json: bool, policy: "WarningPolicy"
) -> int:
    from hintfarm._build import run
    from hintfarm._build.outputs import Output, Status
    from hintfarm_cli.terminal.build_json import JsonOutput
    from hintfarm_cli.terminal.build_progress import BuildProgress
    from hintfarm_cli.terminal.build_warnings import FAILS, BuildWarnings

    display = BuildProgress(compiler.manifest.output_count)
    warnings = BuildWarnings(compiler.manifest, policy)
    with tempfile.SpooledTemporaryFile(2**18, "w+") as spool:
        json_output = JsonOutput(spool)

        def on_output(output: Output) -> None:
            display.add(output)
            warnings.add(output)
            if as_json:
                json_output.add(output)

        try:
            with display.bar():
                if check:
                    run.check(compiler, root, on_output, files=files)
                else:
                    run.build(compiler, root, on_output)
        except KeyboardInterrupt:
            if not check:
                click.echo(
                    f"\nstopped at {display.done:,}/{display.total:,}; build again for the rest", err=True
                )
            raise
        findings = warnings.finish()
        for line in warnings.lines():
            click.echo(line, err=True)
        click.echo(display.summary() + warnings.tally(), err=as_json)
        if as_json:
            json_output.print(display.counts, findings)
    failing = (Status.FAILED, Status.DIFFERS, Status.REMOVED) if check else (Status.FAILED,)
    has_failed = any(display.counts[status] for status in failing)
    return FAILED if has_failed or any(each.verdict == FAILS for each in findings) else 0
