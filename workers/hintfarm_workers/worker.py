"""Runs a Celery worker with the log, the signals and the exit status of `hintfarm worker`."""

import os
import signal
import sys
import warnings
from typing import Any

from billiard.util import get_logger
from celery import signals
from celery.exceptions import SecurityWarning

from hintfarm_workers.app import create_app
from hintfarm_workers.settings import Settings


def run_worker(settings: Settings) -> None:
    """Serve until SIGTERM or SIGINT, and then finish the running steps. A second signal abandons them."""
    app = create_app(settings)
    # Connecting any receiver stops Celery from configuring logging.
    signals.setup_logging.connect(lambda **_: None, weak=False)
    get_logger().propagate = True
    # It warns of running as root, for the sake of pickled messages. None is accepted.
    warnings.simplefilter("ignore", SecurityWarning)
    options = {"quiet": True, "redirect_stdouts": False, "without_gossip": True, "without_mingle": True}
    worker = app.Worker(hostname=f"hintfarm@{settings.name}", **options)
    _serve(worker)
    if not app.node.is_draining():
        raise SystemExit(worker.exitcode or 1)


def _serve(worker: Any) -> None:
    def take_signals(**_: object) -> None:
        signal.signal(signal.SIGINT, signal.getsignal(signal.SIGTERM))
        signal.signal(signal.SIGHUP, hangup)

    # Celery would give Ctrl-C an exit status of 1, and restart on SIGHUP.
    hangup = signal.getsignal(signal.SIGHUP)
    signals.worker_before_create_process.connect(take_signals, weak=False)
    # It also prints a line for each signal, which is no JSON.
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    try:
        worker.start()
    finally:
        worker.app.node.close()
