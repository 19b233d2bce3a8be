"""Has the farm compile a model's hot shapes, and checks the new module before it serves."""

import logging
import threading
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from hintfarm_core.errors import DeadlineError, Error, UnavailableError
from hintfarm_core.preferences import spell_sizes
from hintfarm_runtime.agreement import agreement
from hintfarm_runtime.element_types import Value
from hintfarm_runtime.errors import RUNTIME_ERRORS, NotRunError
from hintfarm_runtime.loader.hot_shapes import HotShapes, Pattern
from hintfarm_runtime.loader.outputs import DeviceArray
from hintfarm_runtime.loader.signature import Argument, Signature, Sizes
from hintfarm_runtime.program import Program

_LOG = logging.getLogger("hintfarm")
# After the farm was out of reach.
_PAUSE_SECONDS = 60


class Sample(NamedTuple):
    """Holds a copy of the call that made a pattern hot, and what the serving module answered."""

    pattern: Pattern
    arguments: list[Value]
    results: list[Value]


class Specializer:
    def __init__(
        self,
        signature: Signature,
        build: Callable[[Sequence[str]], Program],
        switch: Callable[[Program], None],
    ) -> None:
        """`build` compiles and loads the model with some more preferences."""
        self._signature, self._build, self._switch = signature, build, switch
        self._shapes = HotShapes()
        self._changed = threading.Condition()
        self._waiting: list[Sample] = []
        self._is_busy = False
        self._paused_until = 0.0
        # Those that the serving module has.
        self.preferences: list[str] = []

    def sample(self, arguments: Sequence[Argument], sizes: Sizes) -> Sample | None:
        """Count a call that is about to run. If it makes a pattern hot, copy it for `submit`."""
        with self._changed:
            pattern = self._shapes.count(sizes) if time.monotonic() >= self._paused_until else None
        return Sample(pattern, _copies(arguments), []) if pattern else None

    def submit(self, sample: Sample, results: Sequence[Argument]) -> None:
        with self._changed:
            self._waiting.append(sample._replace(results=_copies(results)))
            if not self._is_busy:
                self._is_busy = True
                threading.Thread(target=self._work, name="hintfarm-specializer", daemon=True).start()

    def wait(self, timeout: float | None) -> bool:
        with self._changed:
            return self._changed.wait_for(lambda: not self._is_busy, timeout)

    def _work(self) -> None:
        while samples := self._take():
            added = [self._spell(each.pattern) for each in samples]
            try:
                program = self._build([*self.preferences, *added])
                for each in samples:
                    found = program.call(self._signature.function.name, *each.arguments)
                    # The VM's results have no sign.
                    expected = [_as(old, new) for old, new in zip(each.results, found, strict=True)]
                    if fault := agreement(expected, found).fault:
                        raise NotRunError(f"the new module disagrees with the old: {fault}")
            except (Error, OSError, *RUNTIME_ERRORS) as error:
                _LOG.warning("%s gets no kernels of its own: %s", " and ".join(added), error)
                if isinstance(error, UnavailableError | DeadlineError):
                    self._try_later(samples)
            else:
                self._switch(program)
                self.preferences = [*self.preferences, *added]
                _LOG.info("%s now has kernels of its own", " and ".join(added))

    def _take(self) -> list[Sample]:
        with self._changed:
            samples, self._waiting = self._waiting, []
            self._is_busy = bool(samples)
            self._changed.notify_all()
            return samples

    def _try_later(self, samples: Sequence[Sample]) -> None:
        with self._changed:
            self._paused_until = time.monotonic() + _PAUSE_SECONDS
            for each in samples:
                self._shapes.forget(each.pattern)

    def _spell(self, pattern: Pattern) -> str:
        dimensions = self._signature.dimensions
        sizes = {each: size for each, size in zip(dimensions, pattern, strict=True) if size is not None}
        return spell_sizes(sizes, dimensions, with_function=True)


def _copies(values: Sequence[Argument]) -> list[Value]:
    return [np.array(each) if isinstance(each, np.ndarray | DeviceArray) else each for each in values]


def _as(value: Value, like: Value) -> Value:
    return value.view(like.dtype) if isinstance(value, np.ndarray) and isinstance(like, np.ndarray) else value
