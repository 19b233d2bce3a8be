"""`hintfarm jobs` lists what runs and waits."""

from datetime import timedelta

import click

from hintfarm_cli.commands import options
from hintfarm_cli.text import pluralize


@click.command("jobs")
@click.option(
    "--limit", type=click.IntRange(1, 5000), default=200, show_default=True, help="The most to list."
)
@options.json_option
@options.remote_options
def command(limit: int, as_json: bool, farm: options.FarmChoice) -> None:
    """List the jobs that run or wait: every tenant's for an operator, and otherwise your own."""
    from hintfarm._files import to_json
    from hintfarm_cli.terminal.tables import Printer
    from hintfarm_core.v1.compile_pb2 import PRIORITY_BATCH
    from hintfarm_core.v1.jobs_pb2 import JOB_STATE_QUEUED, JOB_STATE_RUNNING, ListJobsResponse

    listed = ListJobsResponse()
    if client := farm.running_client():
        with client:
            listed = client.jobs(limit=limit)
    if as_json:
        click.echo(to_json(listed), nl=False)
        return
    states = {JOB_STATE_RUNNING: "running", JOB_STATE_QUEUED: "queued"}
    rows = [
        (
            job.id,
            states.get(job.state, "waiting") + " (batch)" * (job.priority == PRIORITY_BATCH),
            timedelta(seconds=round(job.age_seconds)),
            f"{job.tenant} {job.caller}".strip(),
            job.worker or "-",
            job.target or "all",
            job.step,
            (job.source or "(no name)") + (f": {job.kernel}" if job.kernel else ""),
        )
        for job in listed.jobs
    ]
    out = Printer()
    out.table(("job", "state", "age", "caller", "worker", "target", "step", "source"), rows)
    more = f", {listed.total - len(rows):,} of them not shown; raise --limit" * (listed.total > len(rows))
    out.line(f"{pluralize(listed.total, 'job')}{more}")
