"""`hintfarm stop` stops the private farm."""

import click


@click.command("stop")
def command() -> None:
    """Stop your private farm. Its cache stays on disk."""
    from hintfarm._local_farm.directory import FarmDirectory
    from hintfarm._local_farm.launcher import stop

    click.echo(
        "stopped the private farm" if stop(FarmDirectory.of_user()) else "the private farm is not running"
    )
