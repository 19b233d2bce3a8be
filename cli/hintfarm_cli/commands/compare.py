"""`hintfarm compare` shows how kernels differ between arms or revisions."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from typing import Any

import click

from hintfarm._files import to_json, write_atomically
from hintfarm._models.names import Names
from hintfarm_cli.commands import options, run_options
from hintfarm_cli.exit_status import FAILED
from hintfarm_core.errors import RequestError
from hintfarm_core.v1.compare_pb2 import CompareRequest, Comparison
from hintfarm_core.v1.compile_pb2 import CompileOptions
from hintfarm_runtime.settings import FEWEST_ROUNDS

_OUTPUT = click.Path(dir_okay=False, allow_dash=True, path_type=Path)
_STDOUT = Path("-")


def _axis(*names: str, metavar: str, help: str) -> Callable[..., Any]:
    return click.option(*names, multiple=True, metavar=metavar, help=f"{help} Repeat it for more arms.")


@click.command("compare")
@click.argument("files", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@_axis("-t", "--target", "targets", metavar="TARGET", help="A GPU. A manifest needs none.")
@_axis("--pipeline", "pipelines", metavar="NAME", help="ranges, nofastpaths, stock or nohints.")
@_axis("--compiler-version", "compiler_versions", metavar="VERSION", help="An IREE release, such as 3.13.")
@_axis("--hint-set", "hint_sets", metavar="HINTS", help="Hints with spaces between them, or '' for none.")
@_axis("--prefer-set", "prefer_sets", metavar="HINTS", help="Preferences with spaces between them, or ''.")
@_axis("--flag-set", "flag_sets", metavar="FLAGS", help="Flags with spaces between them, or '' for none.")
@_axis("--tuning-spec", "tuning_specs", metavar="FILE", help="A tuning spec, or '' for none.")
@_axis("--arm", "explicit", metavar="ITEMS", help="An arm in full: 'name=old pipeline=stock hint=dim0=%8'.")
@options.hint_option
@options.prefer_option
@options.flag_option
@options.guards_option
@click.option(
    "--fail-on",
    multiple=True,
    metavar="GATE",
    help="A gate, such as cost=2%, spills, vgprs=5%, geomean:code_size=1% or lost-hint. Repeatable.",
)
@click.option(
    "--min-instructions",
    type=click.IntRange(0, 2**32 - 1),
    default=0,
    metavar="N",
    help="Leave kernels with a smaller baseline out of the statistics.",
)
@click.option(
    "--all", "everything", is_flag=True, help="List every kernel and metric in the table and Markdown."
)
@click.option(
    "--html", type=_OUTPUT, help="Write a page with charts and assembly diffs. - is standard output."
)
@click.option(
    "--assembly/--no-assembly", default=True, help="Whether the page holds the assembly. Default: on."
)
@click.option("--csv", type=_OUTPUT, help="Write a row for each pair of kernels.")
@click.option("--markdown", type=_OUTPUT, help="Write a summary for a pull request.")
@options.json_option
@click.option(
    "--run",
    is_flag=True,
    help="Check that the arms agree, and time them on a device or count them on the emulator.",
)
@run_options.device_options
@click.option("--rounds", type=click.IntRange(FEWEST_ROUNDS, 1000), help="Rounds of timing. Default: 20.")
@options.timeout_option
@options.cache_option
@options.farm_options
def command(farm: options.FarmChoice, everything: bool, as_json: bool, **given: Any) -> int:
    """Show how the kernels of FILES differ between arms, or between two revisions.

    Every combination of the repeated options is an arm, and the first is the baseline. --hint, --prefer and
    --flag apply to every arm. A build manifest stands for its entries.

    With no option repeated, FILES are an old and a new revision. Each is a source, a manifest, an output
    folder or a lock file.

    The exit status is 1 after a failed compile, a gate violation or a wrong result.
    """
    from rich.console import Console

    from hintfarm_cli.comparison.render import html, markdown, spreadsheet, terminal, view

    paths = _output_paths(given, as_json)
    try:
        comparison, listings = _compare(farm, given, with_listings="html" in paths and given["assembly"])
    except UnicodeError as error:
        raise RequestError(f"an option is not valid text: {error}") from error
    renderers: dict[str, Callable[[], str]] = {
        "html": lambda: html.to_html(comparison, listings),
        "csv": lambda: spreadsheet.to_csv(comparison),
        "markdown": lambda: markdown.to_markdown(comparison, everything),
    }
    for kind, path in paths.items():
        if path == _STDOUT:
            click.echo(renderers[kind]().encode(), nl=False)
        else:
            write_atomically(path, renderers[kind]().encode())
    # Last, so that the files are there even if a reader closes the pipe.
    if as_json:
        click.echo(to_json(comparison), nl=False)
    elif _STDOUT not in paths.values():
        terminal.print_comparison(Console(highlight=False), comparison, everything)
    return FAILED if view.failure_reasons(comparison) else 0


def _output_paths(given: dict[str, Any], as_json: bool) -> dict[str, Path]:
    """Return the output paths. It checks them now, so that a wrong one does not waste the compiles."""
    paths = {kind: given[kind] for kind in ("html", "csv", "markdown") if given[kind]}
    destinations = [*paths.values(), *[_STDOUT] * as_json]
    if len(set(destinations)) < len(destinations):
        raise RequestError("two outputs go to the same place")
    for path in paths.values():
        path.parent.mkdir(parents=True, exist_ok=True)
    return paths


def _compare(
    farm: options.FarmChoice, given: dict[str, Any], with_listings: bool
) -> tuple[Comparison, dict[str, bytes]]:
    from hintfarm_cli.comparison import workflow
    from hintfarm_cli.comparison.arms import Axes, expand
    from hintfarm_cli.comparison.revisions import is_built
    from hintfarm_cli.comparison.sources import Sources
    from hintfarm_core.comparison.gates import COST, parse_gates

    files, axes = given["files"], Axes._make(given[field] for field in Axes._fields)
    are_revisions = len(files) == 2 and all(len(each) < 2 for each in axes)
    if any(map(is_built, files)) and not are_revisions:
        raise RequestError(
            "an output folder or a lock file is compared with one other, under no repeated option"
        )
    common = CompileOptions(
        hints=given["hints"], prefer=given["prefer"], flags=given["flags"], no_guards=not given["guards"]
    )
    if all(map(is_built, files)) and (any(axes) or common.ByteSize()):
        raise RequestError(
            "both revisions are built already, so they take no target, hint or other such option"
        )
    common.intermediates = with_listings
    groups = [[each] for each in files] if are_revisions else [files]
    sources = [Sources([each for each in group if not is_built(each)]) for group in groups]
    models = [model for each in sources for model in each.models.values()]
    gates = parse_gates([gate for each in given["fail_on"] for gate in each.split(",")])
    cost_gates = [gate for gate in gates if gate.metric == COST]
    settings = None
    if given["run"] or given["run_at"] or cost_gates:
        settings = run_options.take_settings(given, models)
    elif any(given[name] not in (None, ()) for name in run_options.NAMES):
        raise RequestError("--parameters, --device, --rounds and --tolerance need --run")
    request = CompareRequest(
        arms=expand(axes, common, Names(each.function for each in models), fewest=1 if are_revisions else 2),
        fail_on=[gate.text for gate in gates if gate not in cost_gates],
        min_instructions=given["min_instructions"],
        skip_cache=not given["cache"],
    )
    with ExitStack() as stack:
        connect = cache(lambda: stack.enter_context(farm.service()))
        job = workflow.Job(request, connect, settings, cost_gates, given["timeout"], with_listings)
        return job.compare_revisions(files, sources) if are_revisions else job.compare_arms(sources[0])
