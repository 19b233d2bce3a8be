"""`hintfarm purge` drops cached results."""

import click

from hintfarm_cli.commands import options
from hintfarm_cli.text import pluralize


@click.command("purge")
@click.argument("keys", metavar="[KEY]...", nargs=-1)
@click.option("--all", "everything", is_flag=True, help="Drop every result of the tenant.")
@click.option("--tenant", default="", metavar="NAME", help="Another tenant than your own. For operators.")
@options.remote_options
def command(keys: tuple[str, ...], everything: bool, tenant: str, farm: options.FarmChoice) -> None:
    """Drop cached results. `hintfarm compile --explain` and --json show their keys."""
    if bool(keys) == everything:
        raise click.UsageError("give either keys or --all")
    if not all(text.isascii() for text in keys) or not tenant.isprintable():
        raise click.UsageError("a key is 64 hex digits, and a tenant's name is plain text")
    with farm.client() as client:
        dropped = client.purge([key.strip().lower() for key in keys], everything=everything, tenant=tenant)
    click.echo(f"purged {pluralize(dropped, 'result')}")
