"""`hintfarm stop`"""

import click


@click.command("stop")
def command() -> None:
    """Stop your private farm. Its cache stays on disk."""
    from hintfarm._private.home import Home
    from hintfarm._private.launcher import stop

    click.echo("stopped the private farm" if stop(Home.of_user()) else "the private farm is not running")
