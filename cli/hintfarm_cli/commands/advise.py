"""`hintfarm advise` recommends hints and preferences."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any, TextIO

import click
from click.core import ParameterSource

from hintfarm._models.names import Names
from hintfarm._models.sources import import_model, is_model
from hintfarm_cli.commands import options, run_options
from hintfarm_core.errors import RequestError
from hintfarm_core.hints import parse_hint
from hintfarm_core.text import plain
from hintfarm_core.v1.report_pb2 import INPUT_FORM_PROGRAM, Report

# With fewer, the search for the weakest hints does not get past the strongest.
_FEWEST_TRIES = 8


@click.command("advise")
@click.argument("file", type=options.FILE)
@click.option("-t", "--target", required=True, metavar="TARGET", help="A GPU, such as gfx942.")
@click.option(
    "--shapes",
    type=click.File(encoding="utf-8-sig", errors="replace"),
    help="Advise for the calls in this file, which has a line such as 1x32 for each call that a server saw.",
)
@options.hint_option
@options.pipeline_option
@options.flag_option
@options.tuning_spec_option
@options.compiler_version_option
@options.timeout_option
@click.option("--each-input", is_flag=True, help="Search each input's dimensions apart. It takes more tries.")
@click.option(
    "--max-tries",
    type=click.IntRange(min=1),
    default=32,
    show_default=True,
    help="The most hint sets to search. Unless it is given, a program of more kernels gets fewer.",
)
@click.option("--run/--no-run", default=True, help="Whether to measure the gain. Default: on.")
@run_options.device_options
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
    run: bool,
    as_json: bool,
    **settings: Any,
) -> None:
    """Recommend one set of hints and preferences for a program, and measure its gain.

    The advice is on top of the hints that you give.
    """
    from rich.console import Console
    from rich.text import Text

    from hintfarm._results import Result
    from hintfarm_cli.comparison import seen_shapes, workload
    from hintfarm_cli.comparison.advice import Advisor
    from hintfarm_cli.comparison.recommendation import Meter, candidate_hints, recommend
    from hintfarm_cli.comparison.render.advice_view import AdviceView

    if shapes and settings["run_at"]:
        raise RequestError("give the sizes with either --shapes or --run-at")
    models = [import_model(file)] if is_model(file) else []
    source = models[0] if models else file.read_bytes()
    at = list(map(parse_hint, Names(each.function for each in models).hints(settings["run_at"])))
    obstacle = run_options.missing_runtime() if run else "--no-run was given"
    run_settings = run_options.take_settings(settings, models, check_runtime=False)
    with farm.service() as client, Console(stderr=True).status("compiling") as status:

        @cache
        def compile_(more: tuple[str, ...], prefer: tuple[str, ...]) -> Result:
            status.update(Text(plain(f"trying {' '.join(more + prefer) or 'it as given'}")))
            return client.compile(source, [target], hints=[*hints, *more], prefer=prefer, **settings)[0]

        def report_with(more: Sequence[str]) -> Report | None:
            result = client.compile(source, [target], hints=[*hints, *more], download=False, **settings)[0]
            return result.report if result.ok else None

        compile_((), ()).raise_on_failure()
        if (baseline := compile_((), ()).report).form != INPUT_FORM_PROGRAM:
            raise RequestError(f"{file} is a dispatch, and advice is on the inputs of a whole program")
        calls = seen_shapes.read_calls(shapes.read(), baseline) if shapes else None
        work = workload.seen_workload(calls, baseline) if calls else workload.assumed_workload(baseline, at)
        meter = obstacle or Meter(compile_((), ()), work, run_settings)
        is_default = click.get_current_context().get_parameter_source("max_tries") == ParameterSource.DEFAULT
        tries = _affordable(max_tries, baseline) if is_default and not each_input else max_tries
        advisor = Advisor(baseline, report_with, tries, each_input)
        found = advisor.advise() if tries else []
        candidate = candidate_hints(found, work, baseline)
        recommendation = recommend(
            candidate,
            any(advice.hints == candidate for advice in found),
            work,
            lambda more, prefer: compile_(tuple(more), tuple(prefer)),
            meter,
        )
    proposals = seen_shapes.propose(calls, baseline) if calls else []
    view = AdviceView(baseline, advisor, found, proposals, work, not (calls or at), recommendation, hints)
    click.echo(view.json() if as_json else view.text())


def _affordable(tries: int, baseline: Report) -> int:
    """Share the tries out among the kernels, each of which a try compiles."""
    share = tries // max(len(baseline.kernels), 1)
    return share if share >= _FEWEST_TRIES else 0
