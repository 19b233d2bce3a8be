"""`hintfarm compare` compiles sources under several arms and shows the differences."""

import itertools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from hintfarm._files import to_json, write_atomically
from hintfarm._models.names import Names
from hintfarm_cli.commands import options, run_options
from hintfarm_cli.comparison.sources import Sources
from hintfarm_cli.exit_status import FAILED
from hintfarm_core.errors import RequestError
from hintfarm_core.v1.compare_pb2 import CompareRequest, Comparison
from hintfarm_core.v1.compile_pb2 import CompileOptions
from hintfarm_runtime.job import FEWEST_ROUNDS, RunSettings, run_source

if TYPE_CHECKING:
    from hintfarm._interface import CompileService

_OUTPUT = click.Path(dir_okay=False, allow_dash=True, path_type=Path)
_STDOUT = Path("-")


def _axis(*names: str, metavar: str, help: str) -> Callable[..., Any]:
    return click.option(*names, multiple=True, metavar=metavar, help=f"{help} Repeat it for more arms.")


@click.command("compare")
@click.argument("files", nargs=-1, required=True, type=options.FILE)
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
    help="A gate, such as spills, occupancy, vgprs=5%, geomean:code_size=1% or lost-hint. Repeatable.",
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
    """Compile FILES, or a build manifest's entries, under two or more arms, and show the differences.

    Every combination of the repeated options is an arm, and the first is the baseline. --hint, --prefer and
    --flag apply to every arm. The exit status is 1 after a failed compile, a gate violation or a wrong
    result.
    """
    from rich.console import Console

    from hintfarm_cli.comparison.artifacts import assembly_listings
    from hintfarm_cli.comparison.render import html, markdown, spreadsheet, terminal, view

    paths = _output_paths(given, as_json)
    sources = Sources(given["files"])
    settings = _run_settings(given, sources)
    with_listings = "html" in paths and given["assembly"]
    try:
        request = _request(given, sources, with_listings)
    except UnicodeError as error:
        raise RequestError(f"an option is not valid text: {error}") from error
    with farm.service() as client:
        with _progress("compiling", len(request.sources)) as advance:
            comparison = client.compare(
                list(request.sources),
                list(request.arms),
                fail_on=request.fail_on,
                min_instructions=request.min_instructions,
                timeout=request.timeout_seconds,
                cache=not request.skip_cache,
                on_progress=advance,
            )
        for row in comparison.results:
            if row.HasField("failure") and (model := sources.models.get(sources.files[row.source])):
                model.name_operator(row.failure)
        listings = assembly_listings(client, comparison) if with_listings else {}
        if settings:
            _add_runs(client, request, comparison, sources, settings)
    if as_json:
        click.echo(to_json(comparison), nl=False)
    elif _STDOUT not in paths.values():
        terminal.print_comparison(Console(highlight=False), comparison, everything)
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


def _request(given: dict[str, Any], sources: Sources, intermediates: bool) -> CompareRequest:
    from hintfarm_cli.comparison.arms import Axes, expand
    from hintfarm_core.comparison.builder import Builder

    common = CompileOptions(
        hints=given["hints"],
        prefer=given["prefer"],
        flags=given["flags"],
        no_guards=not given["guards"],
        intermediates=intermediates,
    )
    names = Names(each.function for each in sources.models.values())
    request = CompareRequest(
        arms=expand(Axes._make(given[field] for field in Axes._fields), common, names),
        fail_on=[gate for gates in given["fail_on"] for gate in gates.split(",")],
        min_instructions=given["min_instructions"],
        skip_cache=not given["cache"],
    )
    sources.add_to(request)
    request.timeout_seconds = given["timeout"] or request.timeout_seconds
    Builder(request)  # Refuses a wrong arm or gate before a farm is started for it.
    return request


def _run_settings(given: dict[str, Any], sources: Sources) -> RunSettings | None:
    if given["run"]:
        return run_options.take_settings(given, sources.models.values())
    if any(given[name] not in (None, ()) for name in run_options.NAMES):
        raise RequestError("--run-at, --parameters, --device, --rounds and --tolerance need --run")
    return None


def _add_runs(
    client: "CompileService",
    request: CompareRequest,
    comparison: Comparison,
    sources: Sources,
    settings: RunSettings,
) -> None:
    """Run one source at a time, so that no compile competes with a timed run for the CPU."""
    from hintfarm_cli.comparison.artifacts import full_results

    with _progress("running", len(request.sources)) as advance:
        for source, rows in itertools.groupby(comparison.results, lambda row: row.source):
            file = sources.files[source]
            own = settings._replace(parameters=settings.parameters or [("", file)] * (file in sources.models))
            comparison.runs.extend(run_source(source, full_results(client, request, list(rows)), own))
            advance(source + 1, len(request.sources))


@contextmanager
def _progress(verb: str, total: int) -> Iterator[Callable[[int, int], object]]:
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    console = Console(stderr=True)
    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as progress:
        task = progress.add_task(verb, total=total)
        yield lambda done, _: progress.update(task, completed=done)
