"""`hintfarm worker`."""

import os
import re
import socket
import tempfile
from pathlib import Path
from typing import Any

import click

from hintfarm._cli.server_options import configure_logging, log_options, redis_options


def _size(_context: click.Context, _parameter: click.Parameter, text: str | None) -> int | None:
    if text is None:
        return None
    match = re.fullmatch(r"\s*(\d{1,7}(?:\.\d+)?)\s*([MG])i?B?\s*", text, re.IGNORECASE)
    if not match or not (size := int(float(match[1]) * 2 ** (20 if match[2] in "Mm" else 30))):
        raise click.BadParameter(f"{text!r} is not a size such as 512MiB or 4GiB")
    return size


def _setting(flag: str, **attributes: Any) -> Any:
    variable = f"HINTFARM_{flag.removeprefix('--').replace('-', '_').upper()}"
    return click.option(flag, envvar=variable, show_envvar=True, **attributes)


@click.command()
@redis_options
@_setting(
    "--slots",
    type=click.IntRange(min=1),
    metavar="N",
    help="Steps to run at once. The default is one for each core, as far as memory holds a --memory-limit "
    "for each.",
)
@_setting("--memory-limit", metavar="SIZE", callback=_size, help="For one step. The default is 4GiB.")
@_setting("--output-limit", metavar="SIZE", callback=_size, help="For one step's files. The default is 2GiB.")
@_setting(
    "--scratch",
    type=click.Path(file_okay=False, path_type=Path),
    help="Where the steps' folders go. The default is the system's temporary folder.",
)
@_setting("--name", help="In status and logs; no two workers may share it. The default is HOST-PID.")
@_setting(
    "--health-file",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Touched each second while the worker reaches Redis, for a probe to check.",
)
@_setting(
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
