"""Defines the options that several commands share."""

import functools
import math
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import click

if TYPE_CHECKING:
    from hintfarm._client import Client
    from hintfarm._interface import CompileService

FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


class Seconds(click.FloatRange):
    def __init__(self) -> None:
        super().__init__(min=0, min_open=True)

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        seconds = super().convert(value, param, ctx)
        if not math.isfinite(seconds):
            self.fail(f"{value} is not a number of seconds.", param, ctx)
        return seconds


target_option = click.option(
    "-t",
    "--target",
    "targets",
    multiple=True,
    required=True,
    metavar="TARGET",
    help="A GPU, such as gfx942, mi300x, vulkan or vulkan-rdna3+assume. Repeatable.",
)
hint_option = click.option(
    "--hint",
    "hints",
    multiple=True,
    metavar="HINT",
    help="A promise, [FUNCTION:]WHAT=[MIN]..[MAX][%MULTIPLE], such as dim1=32..512%32. Repeatable.",
)
prefer_option = click.option(
    "--prefer",
    multiple=True,
    metavar="HINT",
    help="A shape that gets kernels of its own, such as dim1=32 or dim0=1,dim1=32. Every other shape is "
    "still served. Repeatable.",
)
pipeline_option = click.option(
    "--pipeline", default="", metavar="NAME", help="ranges (the default), nofastpaths, stock or nohints."
)
flag_option = click.option(
    "--flag",
    "flags",
    multiple=True,
    metavar="FLAG",
    help="An iree-compile flag, as in --flag=--iree-opt-level=O3. Repeatable.",
)
tuning_spec_option = click.option("--tuning-spec", type=FILE, help="A transform-dialect tuning spec.")
compiler_version_option = click.option(
    "--compiler-version",
    default="",
    metavar="VERSION",
    help="An IREE release, such as 3.13. Default: the newest.",
)
guards_option = click.option(
    "--guards/--no-guards",
    default=True,
    help="Whether a module checks the hints when it is called. Default: on.",
)
intermediates_option = click.option(
    "--intermediates", is_flag=True, help="Add each kernel's LLVM IR, assembly and lowered MLIR."
)
timeout_option = click.option(
    "--timeout", type=Seconds(), metavar="SECONDS", help="The longest that one step of a compile may run."
)
cache_option = click.option(
    "--cache/--no-cache", default=True, help="--no-cache compiles afresh, and replaces what the cache held."
)
output_option = click.option(
    "-o",
    "--output",
    type=click.Path(file_okay=False, path_type=Path),
    default="hintfarm-out",
    show_default=True,
    metavar="DIR",
    help="The folder for the outputs.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON on standard output.")


class FarmChoice(NamedTuple):
    """Holds the options that choose a farm."""

    server: str | None
    token: str | None
    tls_ca: Path | None
    tls_cert: Path | None
    tls_key: Path | None
    local: bool

    def client(self) -> "Client":
        """Connect to the named server, or else to the private farm."""
        from hintfarm._client import Client

        tls_ca, tls_cert, tls_key = self.tls_ca, self.tls_cert, self.tls_key
        return Client(
            self.server or None, token=self.token, tls_ca=tls_ca, tls_cert=tls_cert, tls_key=tls_key
        )

    def running_client(self) -> "Client | None":
        """Connect as `client` does, but neither start nor replace the private farm."""
        from hintfarm._client import Client
        from hintfarm._local_farm.directory import FarmDirectory

        if self.server:
            return self.client()
        if (directory := FarmDirectory.of_user()).supervisor_pid() is None:
            return None
        directory.prepare()
        return Client(directory.address, token="", tls_ca="", tls_cert="", tls_key="")

    def service(self) -> "AbstractContextManager[CompileService]":
        """Connect as `client` does, but compile in this process with --local or if Redis is missing."""
        from hintfarm._local_farm.launcher import NoRedisError

        if not self.local:
            try:
                return self.client()
            except NoRedisError as error:
                click.echo(f"{error}: compiling locally, with no cache", err=True)
        from hintfarm_cli.in_process import InProcessClient

        return InProcessClient()


def _variable(name: str) -> dict[str, Any]:
    return {"envvar": f"HINTFARM_{name}", "show_envvar": True}


_FARM_OPTIONS = (
    click.option(
        "--server",
        metavar="ADDRESS",
        help="HOST:PORT, grpcs://HOST:PORT or unix:PATH; several with commas. Default: your private farm.",
        **_variable("SERVER"),
    ),
    click.option("--token", metavar="TOKEN", help="A bearer token.", **_variable("TOKEN")),
    click.option("--tls-ca", type=FILE, help="The authority to trust, as PEM.", **_variable("TLS_CA")),
    click.option("--tls-cert", type=FILE, help="A client certificate, as PEM.", **_variable("TLS_CERT")),
    click.option("--tls-key", type=FILE, help="The certificate's key.", **_variable("TLS_KEY")),
)
_LOCAL_OPTION = click.option(
    "--local", is_flag=True, help="Compile on this machine with no farm and no cache."
)


def remote_options(function: Callable[..., Any]) -> Callable[..., Any]:
    """Add the options that name a farm, and pass them to the command as `farm`."""

    @functools.wraps(function)
    def with_farm(*, local: bool = False, **values: Any) -> Any:
        named = [values.pop(name) for name in FarmChoice._fields[:-1]]
        return function(farm=FarmChoice._make([*named, local]), **values)

    decorated: Callable[..., Any] = with_farm
    for option in reversed(_FARM_OPTIONS):
        decorated = option(decorated)
    return decorated


def farm_options(function: Callable[..., Any]) -> Callable[..., Any]:
    """Add the options of `remote_options` and --local, for a command that can run without a farm."""
    return _LOCAL_OPTION(remote_options(function))
