"""Runs the `hintfarm` command line, and turns exceptions into messages and exit statuses."""

import gc
import os
import signal
import sys
from contextlib import suppress
from importlib import import_module
from typing import NoReturn

import click

from hintfarm_cli.exit_status import FAILED, UNREACHABLE, USAGE_ERROR
from hintfarm_core.errors import CompileError, DeadlineError, Error, UnavailableError
from hintfarm_core.text import plain
from hintfarm_core.version import __version__

_COMMANDS = (
    *("compile", "run", "build", "compare", "advise", "report", "targets"),
    *("status", "jobs", "cancel", "pins", "purge", "stop", "serve", "gateway", "worker"),
)


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        package = __name__ if cmd_name in ("gateway", "worker") else f"{__name__}.commands"
        command: click.Command = import_module(f"{package}.{cmd_name}").command
        return command


@click.group(
    cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110}
)
@click.version_option(__version__, prog_name="hintfarm")
def cli() -> None:
    """Compile MLIR for GPUs on a farm, with the shapes that you serve as hints.

    Exit status: 0 all compiled, 1 a compile or a run failed, 2 the request or the call is wrong, 3 no farm
    could be reached.
    """


def main() -> NoReturn:
    if sys.argv[1:2] != ["compile"]:
        sys.exit(run(sys.argv[1:]))
    # A cache hit is nearly all imports. Garbage collection during them, and module teardown at exit,
    # would add a quarter to its time.
    gc.disable()
    status = run(sys.argv[1:])
    with suppress(OSError):
        sys.stdout.flush()
    os._exit(status)


def run(arguments: list[str]) -> int:
    """Run a command line, and return its exit status."""
    try:
        status = cli.main(arguments, "hintfarm", standalone_mode=False)
    except click.ClickException as error:
        error.show()
        return error.exit_code
    except click.Abort:
        return _interrupted()
    except ModuleNotFoundError as error:
        if not (error.name or "").startswith("hintfarm_"):
            raise
        return _fail("this needs a farm's code: install hintfarm in place of hintfarm-client", USAGE_ERROR)
    except (UnavailableError, DeadlineError) as error:
        return _fail(str(error), UNREACHABLE)
    except CompileError as error:
        return _fail(str(error), FAILED)
    except Error as error:
        return _fail(str(error), USAGE_ERROR)
    except OSError as error:
        return _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error), USAGE_ERROR)
    return status if isinstance(status, int) else 0


def _fail(message: str, status: int) -> int:
    click.echo(f"error: {plain(message, lines=True)}", err=True)
    return status


def _interrupted() -> int:
    """Exit by SIGINT, since only that makes a shell break out of a loop that ran this command."""
    sys.stdout.flush()
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    os.kill(os.getpid(), signal.SIGINT)
    return 128 + signal.SIGINT
