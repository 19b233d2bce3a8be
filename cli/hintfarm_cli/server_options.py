"""The options and the logging that the gateway and the worker share."""

import sys
from collections.abc import Callable
from typing import Any, TypeVar

import click

from hintfarm_core.errors import RequestError
from hintfarm_core.sizes import parse_size

Command = TypeVar("Command", bound=Callable[..., Any])


def setting(flag: str, prefix: str = "HINTFARM", **details: Any) -> Callable[[Command], Command]:
    """Declare an option that can also be set by an environment variable named after its flag."""
    variable = f"{prefix}_{flag.removeprefix('--').replace('-', '_').upper()}"
    return click.option(flag, envvar=variable, show_envvar=True, **details)


def _checked_url(context: click.Context, parameter: click.Parameter, url: str | None) -> str | None:
    from hintfarm_store.address import Address

    if not url:
        return None
    try:
        files = Address.parse(url).files
    except ValueError as error:
        raise click.BadParameter(str(error)) from None
    for file in files:
        click.Path(exists=True, dir_okay=False).convert(file, parameter, context)
    return url


def checked_size(_context: click.Context, _parameter: click.Parameter, text: str | None) -> int | None:
    try:
        return None if text is None else parse_size(text)
    except RequestError as error:
        raise click.BadParameter(str(error)) from None


def _checked_location(_context: click.Context, _parameter: click.Parameter, text: str | None) -> str | None:
    from hintfarm_store.objects import check_location

    try:
        return check_location(text) if text else None
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


def store_options(command: Command) -> Command:
    """Give a command the parameters `redis: str`, `cache_redis: str | None` and `blob_store: str | None`."""
    command = setting(
        "--blob-store",
        metavar="PLACE",
        callback=_checked_location,
        help="A folder or s3://BUCKET[/PREFIX] for what is larger than a MiB, the same for all gateways and "
        "workers. The default is a folder under HINTFARM_HOME.",
    )(command)
    command = setting(
        "--cache-redis",
        metavar="URL",
        callback=_checked_url,
        help="A second Redis for results and artifacts. Without it they lie beside the jobs.",
    )(command)
    return setting(
        "--redis",
        metavar="URL",
        default="redis://127.0.0.1:6379",
        show_default=True,
        callback=_checked_url,
        help="The Redis that holds the jobs: redis://, rediss://, unix:///PATH or "
        "redis[s]+sentinel://HOST:PORT,HOST:PORT/SERVICE.",
    )(command)


def log_options(command: Command) -> Command:
    """Give a command the parameters `log_level` and `log_format`, for `configure_logging`."""
    command = setting(
        "--log-format",
        type=click.Choice(["auto", "json", "text"], case_sensitive=False),
        default="auto",
        help="auto (the default) is text on a terminal, and one JSON object a line elsewhere.",
    )(command)
    return setting(
        "--log-level",
        type=click.Choice(["debug", "info", "warning", "error"], case_sensitive=False),
        default="info",
        show_default=True,
        help="The least severe events to log.",
    )(command)


def configure_logging(log_level: str, log_format: str) -> None:
    """Send structlog's events, and the libraries' warnings, to standard error in one format."""
    import logging

    import structlog

    text = log_format == "text" or (log_format == "auto" and sys.stderr.isatty())
    rendering: list[structlog.typing.Processor] = [
        structlog.contextvars.merge_contextvars,
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso"),
        # A plain traceback: the richer ones print local variables, and so passwords and sources.
        structlog.processors.format_exc_info,
        structlog.dev.ConsoleRenderer(colors=sys.stderr.isatty(), repr_native_str=True)
        if text
        else structlog.processors.JSONRenderer(),
    ]
    level = logging.getLevelNamesMapping()[log_level.upper()]
    structlog.configure(
        processors=rendering,
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=structlog.WriteLoggerFactory(sys.stderr),
        cache_logger_on_first_use=True,
    )
    handler = logging.StreamHandler()
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(
            processors=[structlog.stdlib.ProcessorFormatter.remove_processors_meta, *rendering]
        )
    )
    logging.basicConfig(handlers=[handler], level=max(level, logging.WARNING), force=True)
