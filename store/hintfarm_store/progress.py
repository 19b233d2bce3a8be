"""Turns successive states of a target into the progress messages of a Watch."""

from hintfarm_core.v1.farm_pb2 import STATE_DONE, STATE_FAILED, STATE_QUEUED, STATE_RUNNING, Progress
from hintfarm_store.submissions import TargetState


class Tracker:
    """Remembers what one stream has reported about one target, so that only changes are sent."""

    def __init__(self) -> None:
        # The number of entries read from the job's list of finished kernels.
        self.seen = 0
        self._last: Progress | None = None
        # By key, since a job that is redone lists its kernels again.
        self._reported: set[str] = set()

    def update(self, snapshot: TargetState) -> Progress | None:
        self.seen = snapshot.kernels_done
        state = STATE_RUNNING if snapshot.begun else STATE_QUEUED
        kernels, total, done = snapshot.new_kernels, snapshot.kernels_total, snapshot.kernels_done
        if (result := snapshot.result) is not None:
            # The job's list of kernels is deleted with the job, so take the rest from the result.
            state, kernels = STATE_FAILED if result.HasField("failure") else STATE_DONE, list(result.kernels)
            total = done = len(kernels)
            if self._last and not kernels:
                total, done = self._last.kernels_total, self._last.kernels_done
        progress = Progress(target=snapshot.target, state=state, kernels_total=total, kernels_done=done)
        kernels = [kernel for kernel in kernels if (kernel.key or kernel.name) not in self._reported]
        if progress == self._last and not kernels:
            return None
        self._last = Progress()
        self._last.CopyFrom(progress)
        self._reported.update(kernel.key or kernel.name for kernel in kernels)
        progress.kernels.extend(kernels)
        return progress
