"""The resource limits of one compiler process."""

import resource
import signal
from dataclasses import dataclass


@dataclass(frozen=True)
class ChildLimits:
    memory_bytes: int = 4 * 2**30
    # For any one file, and for all that a step adds to its folder.
    output_bytes: int = 4 * 2**30

    def apply(self) -> None:
        """Apply the limits to the calling process."""
        # RLIMIT_DATA counts the heap and not the compiler's mapped library. Unlike watching the resident
        # size, it refuses a huge allocation before any memory is committed.
        for kind, limit in (
            (resource.RLIMIT_DATA, self.memory_bytes),
            (resource.RLIMIT_FSIZE, self.output_bytes),
            (resource.RLIMIT_CORE, 0),
        ):
            ceiling = resource.getrlimit(kind)[1]
            lowered = limit if ceiling == resource.RLIM_INFINITY else min(limit, ceiling)
            resource.setrlimit(kind, (lowered, lowered))
        # Python ignores this signal, which would leave a write past the limit to fail quietly.
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
