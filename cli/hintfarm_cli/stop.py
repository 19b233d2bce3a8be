"""`hintfarm stop`"""

import click


@click.command("stop")
def command() -> None:
    """Stop your private farm. Its cache stays on disk."""
    from hintfarm._local_farm.home import Home
    from hintfarm._local_farm.launcher import stop

    click.echo("stopped the private farm" if stop(Home.of_user()) else "the private farm is not running")
