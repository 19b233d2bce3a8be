"""`hintfarm status` shows a farm's workers, queues and cache."""

from typing import TYPE_CHECKING

import click

from hintfarm_cli.commands import options
from hintfarm_cli.text import size

if TYPE_CHECKING:
    from hintfarm_core.v1.status_pb2 import GetStatusResponse


@click.command("status")
@options.json_option
@options.remote_options
def command(as_json: bool, farm: options.FarmChoice) -> None:
    """Show the farm's workers, queues and cache. It does not start or replace your private farm."""
    from hintfarm._client import Client
    from hintfarm._files import to_json
    from hintfarm._local_farm.directory import FarmDirectory
    from hintfarm_core.v1.status_pb2 import GetStatusResponse

    directory = FarmDirectory.of_user()
    if not farm.server and directory.supervisor_pid() is None:
        notice = "the private farm is not running; the next compile starts it"
        click.echo(to_json(GetStatusResponse(warnings=[notice])).rstrip() if as_json else notice)
        return
    if not farm.server:
        directory.prepare()
    client = (
        farm.client()
        if farm.server
        else Client(directory.address, token="", tls_ca="", tls_cert="", tls_key="")
    )
    with client:
        status = client.status()
    if as_json:
        click.echo(to_json(status), nl=False)
    else:
        _show(status, farm.server or f"private, in {directory.folder}")


def _show(status: "GetStatusResponse", where: str) -> None:
    from hintfarm_cli.terminal.tables import Printer

    out = Printer()
    cache = status.cache
    limit = f"of {size(cache.max_bytes)}" if cache.max_bytes else "used, with no limit"
    steps = ", ".join(f"{count:,} {kind}" for kind, count in sorted(cache.steps_run.items()) if count)
    facts = [("farm", where), ("cache", f"{size(cache.used_bytes)} {limit}"), ("steps run", steps or "none")]
    out.table(("", ""), facts)
    out.line()
    if not status.workers:
        out.line("no workers", "yellow")
    workers = [(w.name, w.compiler.version, f"{w.running}/{w.slots}", w.confinement) for w in status.workers]
    out.table(("worker", "compiler", "busy slots", "confinement"), workers)
    if status.queues:
        out.line()
    queues = [
        (queue.compiler_version, f"{queue.interactive:,}", f"{queue.batch:,}") for queue in status.queues
    ]
    out.table(("queue", "interactive", "batch"), queues)
    for warning in status.warnings:
        out.line(f"warning: {warning}", "yellow")
