"""`hintfarm cancel` ends jobs."""

import click

from hintfarm_cli.commands import options
from hintfarm_cli.exit_status import USAGE_ERROR
from hintfarm_core.errors import NotFoundError
from hintfarm_core.text import plain

# A job's id is half as long.
_SUBMISSION_DIGITS = 32


@click.command("cancel")
@click.argument("ids", metavar="ID...", nargs=-1, required=True)
@options.remote_options
def command(ids: tuple[str, ...], farm: options.FarmChoice) -> int:
    """End a job by its id in `hintfarm jobs` or in a log, or a compile by the id that submitting it gave.

    Everyone who waits for the job gets a failure that says so. An operator may cancel any tenant's job.
    """
    if not (client := farm.running_client()):
        raise NotFoundError("the private farm is not running, so it has no jobs")
    status = 0
    with client:
        for name in (plain(each.strip().lower()) for each in ids):
            try:
                (client.cancel if len(name) == _SUBMISSION_DIGITS else client.cancel_job)(name)
                click.echo(f"cancelled {name}")
            except NotFoundError as error:
                click.echo(f"error: {plain(str(error))}", err=True)
                status = USAGE_ERROR
    return status
