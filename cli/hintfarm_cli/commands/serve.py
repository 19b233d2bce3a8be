"""`hintfarm serve` runs a whole farm in the foreground."""

import socket
from copy import copy
from typing import Any

import click
from click.core import ParameterSource

from hintfarm_cli import gateway, worker

# The supervisor decides these.
_NOT_OFFERED = ("redis", "cache_redis", "scratch", "health_file")


def _passed_on(option: click.Parameter) -> click.Parameter:
    """Copy an option without its callback, so that the child process gets the value as it was typed."""
    option = copy(option)
    option.callback = None
    return option


_ROLE_OPTIONS = {
    option.name: _passed_on(option)
    for option in (*gateway.command.params, *worker.command.params)
    if option.name not in _NOT_OFFERED
}
# Beyond the gateway's own time to drain.
_GRACE_SECONDS = 5


@click.command("serve", params=list(_ROLE_OPTIONS.values()))
@click.option(
    "--cache-size",
    metavar="SIZE",
    envvar="HINTFARM_CACHE_SIZE",
    show_envvar=True,
    help="The memory of its Redis. Default: 2GiB.",
)
@click.pass_context
def command(context: click.Context, /, listen: str, cache_size: str | None, **values: Any) -> None:
    """Run a whole farm on this machine, in the foreground: Redis, a gateway and a worker.

    Its cache is kept in serve/ under HINTFARM_HOME, and so is its default blob store. The options are those
    of gateway and worker.
    """
    from hintfarm._local_farm.directory import FarmDirectory
    from hintfarm_cli.local_farm.supervisor import DEFAULT_CACHE_SIZE, FarmConfig, Supervisor
    from hintfarm_gateway.settings import Address
    from hintfarm_workers import confinement

    address = Address.parse(listen)
    if not (address.path or address.port):
        family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
        with socket.create_server((address.host, 0), family=family) as free:
            address = Address(address.host, free.getsockname()[1])
    # The worker cannot tell that its jobs come from a network, since it reaches Redis over a Unix socket.
    if not (address.local or values["allow_unconfined"]) and confinement.describe() == confinement.NONE:
        raise click.UsageError(
            f"this kernel cannot confine the compiler; --allow-unconfined serves {address} anyway"
        )
    settings = {}
    for name, value in values.items():
        if context.get_parameter_source(name) is ParameterSource.COMMANDLINE:
            settings[str(_ROLE_OPTIONS[name].envvar)] = str(value)
    config = FarmConfig(
        str(address), cache_size or DEFAULT_CACHE_SIZE, settings, values["drain_seconds"] + _GRACE_SECONDS
    )
    Supervisor(FarmDirectory.of_user("serve"), config).run(
        lambda: click.echo(f"hintfarm is serving on {address} (for --server)")
    )
