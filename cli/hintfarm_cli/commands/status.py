"""`hintfarm status` shows a farm's workers, queues and cache."""

from typing import TYPE_CHECKING

import click

from hintfarm_cli.commands import options
from hintfarm_cli.text import size

if TYPE_CHECKING:
    from hintfarm_core.v1.status_pb2 import GetStatusResponse

_LARGEST_PARTS = 12


@click.command("status")
@options.json_option
@options.remote_options
def command(as_json: bool, farm: options.FarmChoice) -> None:
    """Show the farm's workers, queues and cache. It does not start or replace your private farm."""
    from hintfarm._files import to_json
    from hintfarm._local_farm.directory import FarmDirectory
    from hintfarm_core.v1.status_pb2 import GetStatusResponse

    if not (client := farm.running_client()):
        notice = "the private farm is not running; the next compile starts it"
        click.echo(to_json(GetStatusResponse(warnings=[notice])).rstrip() if as_json else notice)
        return
    with client:
        status = client.status(usage=True)
    if as_json:
        click.echo(to_json(status), nl=False)
    else:
        _show(status, farm.server or f"private, in {FarmDirectory.of_user().folder}")


def _show(status: "GetStatusResponse", where: str) -> None:
    from hintfarm_cli.terminal.tables import Printer

    out = Printer()
    cache = status.cache
    limit = f"of {size(cache.max_bytes)}" if cache.max_bytes else "used, with no limit"
    steps = ", ".join(f"{count:,} {kind}" for kind, count in sorted(cache.steps_run.items()) if count)
    stored = f"{size(cache.blob_store_bytes)} of {size(cache.blob_store_max_bytes)}"
    kinds = {"compile": "requests", "kernel": "kernels"}
    rates = [
        f"{cache.hits[kind] / total:.0%} of {total:,} {noun}"
        for kind, noun in kinds.items()
        if (total := cache.hits[kind] + cache.misses[kind])
    ]
    facts = [("farm", where), ("cache", f"{size(cache.used_bytes)} {limit}")]
    facts += [("blob store", stored)] * bool(cache.blob_store_max_bytes)
    out.table(
        ("", ""), [*facts, ("hit rate", ", ".join(rates) or "none yet"), ("steps run", steps or "none")]
    )
    out.line()
    if cache.usage:
        parts = [(p.kind, p.place, p.tenant or "-", f"{p.count:,}", size(p.size_bytes)) for p in cache.usage]
        out.table(("holds", "in", "tenant", "count", "size"), parts[:_LARGEST_PARTS])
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
