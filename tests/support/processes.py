"""Servers that a test starts, and waiting for what they do."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import time

import psutil


def wait_until(condition, what="the condition", timeout=60):
    """Give the first true value of `condition()`."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"waited {timeout} s in vain for {what}"
        time.sleep(0.03)
    return value


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def is_running(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def is_compiling(child):
    """A fork server's child starts a process group when it gets a job. Until then it is a spare."""
    with contextlib.suppress(ProcessLookupError):
        return is_running(child) and os.getpgid(child.pid) == child.pid
    return False


class Server:
    """A process with its output in a file. It starts at once, and can be started again after its end."""

    def __init__(self, command, log, env=None):
        self.command = [str(word) for word in command]
        self.log = log
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("HINTFARM_")}
        self.env = inherited | (env or {})
        self.start()

    def start(self):
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                self.command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=self.env
            )

    @property
    def pid(self):
        return self.process.pid

    def output(self):
        return self.log.read_text(errors="replace")

    def megabytes(self, measure="pss"):
        """The family's memory. A shared page counts once in "pss", and for each process in "rss"."""
        total = 0
        for process in self.family():
            with contextlib.suppress(psutil.NoSuchProcess):
                total += process.memory_full_info().pss if measure == "pss" else process.memory_info().rss
        return total / 1e6

    def family(self):
        """The process and its descendants."""
        if self.process.poll() is not None:
            return []
        head = psutil.Process(self.pid)
        return [head, *head.children(recursive=True)]

    def wait_until(self, condition, what):
        """Like `wait_until`, but fails at once, with the log, when the process has ended."""

        def checked():
            assert self.process.poll() is None, f"{self.command} ended early:\n{self.output()}"
            return condition()

        return wait_until(checked, what)

    def freeze(self):
        """Stop the whole family, as a paused machine would."""
        self._signal_family(signal.SIGSTOP)

    def thaw(self):
        self._signal_family(signal.SIGCONT)

    def kill(self):
        """SIGKILL the process alone: its descendants have to notice."""
        self.process.kill()
        self.process.wait()

    def stop(self, timeout=30):
        """SIGTERM the process, and give its exit status."""
        self.thaw()
        self.process.terminate()
        try:
            return self.process.wait(timeout)
        except subprocess.TimeoutExpired:
            self.close()
            raise

    def close(self):
        """End the whole family at once."""
        self._signal_family(signal.SIGKILL)
        self.process.wait()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def _signal_family(self, number):
        for process in self.family():
            with contextlib.suppress(psutil.NoSuchProcess):
                process.send_signal(number)


def hintfarm_server(*arguments, log, env=None, prefix=()):
    """Run `hintfarm ARGUMENTS`, behind the command `prefix` if there is one."""
    return Server([*prefix, sys.executable, "-m", "hintfarm", *arguments], log, env)
