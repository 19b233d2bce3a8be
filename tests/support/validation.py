"""A pytest plugin that fails a test if Khronos' Vulkan validation layer had a message during it.

scripts/run.py installs the layer. Its log is a named pipe, because each new Vulkan instance, in this process
or in a child, would truncate a file.
"""

import fcntl
import os
import select
import tempfile
import threading
from contextlib import suppress
from pathlib import Path

import pytest


class ValidationError(AssertionError):
    """The validation layer found a use of Vulkan that the specification forbids."""


class _Log:
    def __init__(self):
        self._folder = tempfile.TemporaryDirectory(prefix="vulkan-validation-")
        self.path = Path(self._folder.name, "log")
        os.mkfifo(self.path)
        self._pipe = os.open(self.path, os.O_RDWR | os.O_NONBLOCK)
        # The layer may write while its caller holds the GIL, and then the thread below cannot read.
        fcntl.fcntl(self._pipe, fcntl.F_SETPIPE_SZ, 2**20)
        self._lock, self._text = threading.Lock(), bytearray()
        threading.Thread(target=self._follow, daemon=True).start()

    def _follow(self):
        while select.select([self._pipe], [], []):
            self._read()

    def _read(self):
        with self._lock, suppress(BlockingIOError):
            while True:
                self._text += os.read(self._pipe, 2**16)

    def take(self):
        self._read()
        with self._lock:
            text, self._text = self._text, bytearray()
        return text.decode(errors="replace")


_LOG = pytest.StashKey[_Log]()


def pytest_configure(config):
    log = config.stash[_LOG] = _Log()
    os.environ["VK_INSTANCE_LAYERS"] = "VK_LAYER_KHRONOS_validation"
    os.environ["VK_KHRONOS_VALIDATION_LOG_FILENAME"] = str(log.path)
    os.environ["VK_KHRONOS_VALIDATION_DEBUG_ACTION"] = "VK_DBG_LAYER_ACTION_LOG_MSG"
    os.environ["VK_KHRONOS_VALIDATION_REPORT_FLAGS"] = "error,warn"
    # With the limit, only the first tests that cause a message would fail.
    os.environ["VK_KHRONOS_VALIDATION_ENABLE_MESSAGE_LIMIT"] = "false"


@pytest.fixture
def validation_messages(pytestconfig):
    """Give a function that takes the messages so far, for a test that is invalid on purpose."""
    return pytestconfig.stash[_LOG].take


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    try:
        return (yield)
    finally:
        if messages := item.config.stash[_LOG].take():
            raise ValidationError(messages[:4000])


pytest_runtest_setup = pytest_runtest_teardown = pytest_runtest_call
