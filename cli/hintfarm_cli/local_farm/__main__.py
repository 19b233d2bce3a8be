"""Runs the private farm's supervisor: `python -m hintfarm_cli.local_farm FOLDER`.

It writes one line to standard output, READY or the cause of the failure, and then closes it.
"""

import os
import sys
from contextlib import suppress
from pathlib import Path

from hintfarm._local_farm.directory import FarmDirectory
from hintfarm._local_farm.launcher import READY, fingerprint
from hintfarm_cli.local_farm.supervisor import DEFAULT_CACHE_SIZE, FarmConfig, Supervisor
from hintfarm_core.errors import Error

_IDLE_SECONDS = 600


def _tell_caller(line: str) -> None:
    # A caller that was interrupted has left; the next one will want the farm all the same.
    with suppress(BrokenPipeError):
        os.write(1, line.encode(errors="replace"))
    os.dup2(2, 1)


def main() -> None:
    directory = FarmDirectory(Path(sys.argv[1]))
    installed = fingerprint()
    # Detach from the caller, which might never reap this process.
    if os.fork():
        os._exit(0)

    def ready() -> None:
        directory.ready.write_text(installed)
        _tell_caller(READY)

    config = FarmConfig(
        listen=directory.address,
        cache_size=os.environ.get("HINTFARM_CACHE_SIZE") or DEFAULT_CACHE_SIZE,
        settings={
            "HINTFARM_EXIT_WHEN_IDLE": os.environ.get("HINTFARM_EXIT_WHEN_IDLE") or str(_IDLE_SECONDS),
            "HINTFARM_DRAIN_SECONDS": "0",
        },
        grace_seconds=3,
        private=True,
    )
    try:
        Supervisor(directory, config).run(ready)
    except Error as error:
        _tell_caller(str(error))
    # Exit at once: the lock ends with this process, and `hintfarm stop` takes that as the end of the farm.
    os._exit(0)


if __name__ == "__main__":
    main()
