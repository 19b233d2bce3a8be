"""From a target's standings, one after another, to the messages of a Watch."""

from hintfarm_core.v1.farm_pb2 import STATE_DONE, STATE_FAILED, STATE_QUEUED, STATE_RUNNING, Progress
from hintfarm_store.submissions import Standing


class Tracker:
    """What one stream has been told about one target."""

    def __init__(self) -> None:
        # How far into the job's list of ended kernels it has read.
        self.seen = 0
        self._last: Progress | None = None
        # By key, since a job that is redone lists its kernels again.
        self._told: set[str] = set()

    def news(self, standing: Standing) -> Progress | None:
        self.seen = standing.kernels_done
        state = STATE_RUNNING if standing.begun else STATE_QUEUED
        kernels, total, done = standing.new_kernels, standing.kernels_total, standing.kernels_done
        if (result := standing.result) is not None:
            # The list went with the job. The result has whatever this stream had not read of it.
            state, kernels = STATE_FAILED if result.HasField("failure") else STATE_DONE, list(result.kernels)
            total = done = len(kernels)
            if self._last and not kernels:
                total, done = self._last.kernels_total, self._last.kernels_done
        progress = Progress(target=standing.target, state=state, kernels_total=total, kernels_done=done)
        kernels = [kernel for kernel in kernels if (kernel.key or kernel.name) not in self._told]
        if progress == self._last and not kernels:
            return None
        self._last = Progress()
        self._last.CopyFrom(progress)
        self._told.update(kernel.key or kernel.name for kernel in kernels)
        progress.kernels.extend(kernels)
        return progress
