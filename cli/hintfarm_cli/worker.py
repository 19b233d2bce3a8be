"""`hintfarm worker`."""

from pathlib import Path
from typing import Any

import click

from hintfarm_cli.server_options import checked_size, configure_logging, log_options, setting, store_options


@click.command()
@store_options
@setting(
    "--slots",
    type=click.IntRange(min=1),
    metavar="N",
    help="Steps to run at once. The default is one for each core, as far as memory holds a --memory-limit "
    "for each.",
)
@setting("--memory-limit", metavar="SIZE", callback=checked_size, help="For one step. The default is 4GiB.")
@setting(
    "--output-limit", metavar="SIZE", callback=checked_size, help="For one step's files. The default is 4GiB."
)
@setting(
    "--scratch",
    type=click.Path(file_okay=False, path_type=Path),
    help="Where the steps' folders go. The default is the system's temporary folder.",
)
@setting("--name", help="In status and logs; no two workers may share it. The default is HOST-PID.")
@setting(
    "--health-file",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Touched each second while the worker reaches Redis and can take jobs, for a probe to check.",
)
@setting(
    "--allow-unconfined",
    is_flag=True,
    help="Take jobs over a network even where the kernel cannot confine the compiler.",
)
@log_options
def command(log_level: str, log_format: str, **options: Any) -> None:
    """Compile a farm's jobs.

    SIGTERM or Ctrl-C finishes the running steps and then exits. A second one leaves them to other workers.
    """
    from hintfarm_workers.settings import Settings
    from hintfarm_workers.worker import run_worker

    configure_logging(log_level, log_format)
    run_worker(Settings.of(**options))
