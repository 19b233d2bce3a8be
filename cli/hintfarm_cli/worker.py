"""`hintfarm worker`."""

import os
import socket
import tempfile
from pathlib import Path

import click

from hintfarm_cli.server_options import configure_logging, log_options, redis_options, setting
from hintfarm_cli.text import parse_size
from hintfarm_core.errors import RequestError


def _size(_context: click.Context, _parameter: click.Parameter, text: str | None) -> int | None:
    try:
        return None if text is None else parse_size(text)
    except RequestError as error:
        raise click.BadParameter(str(error)) from None


@click.command()
@redis_options
@setting(
    "--slots",
    type=click.IntRange(min=1),
    metavar="N",
    help="Steps to run at once. The default is one for each core, as far as memory holds a --memory-limit "
    "for each.",
)
@setting("--memory-limit", metavar="SIZE", callback=_size, help="For one step. The default is 4GiB.")
@setting("--output-limit", metavar="SIZE", callback=_size, help="For one step's files. The default is 2GiB.")
@setting(
    "--scratch",
    type=click.Path(file_okay=False, path_type=Path),
    help="Where the steps' folders go. The default is the system's temporary folder.",
)
@setting("--name", help="In status and logs; no two workers may share it. The default is HOST-PID.")
@setting(
    "--health-file",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Touched each second while the worker reaches Redis, for a probe to check.",
)
@setting(
    "--allow-unconfined",
    is_flag=True,
    help="Take jobs over a network even where the kernel cannot confine the compiler.",
)
@log_options
def command(
    redis: str,
    cache_redis: str | None,
    slots: int | None,
    memory_limit: int | None,
    output_limit: int | None,
    scratch: Path | None,
    name: str | None,
    health_file: Path | None,
    allow_unconfined: bool,
    log_level: str,
    log_format: str,
) -> None:
    """Compile a farm's jobs.

    SIGTERM or Ctrl-C finishes the running steps and then exits. A second one leaves them to other workers.
    """
    from hintfarm_workers.child import ChildLimits
    from hintfarm_workers.settings import Settings, slots_for
    from hintfarm_workers.worker import run_worker

    configure_logging(log_level, log_format)
    limits = ChildLimits(memory_limit or ChildLimits.memory_bytes, output_limit or ChildLimits.output_bytes)
    settings = Settings(
        redis=redis,
        cache_redis=cache_redis,
        name=name or f"{socket.gethostname()}-{os.getpid()}",
        slots=slots or slots_for(limits.memory_bytes),
        limits=limits,
        scratch=scratch or Path(tempfile.gettempdir()),
        health_file=health_file,
        allow_unconfined=allow_unconfined,
    )
    run_worker(settings)
