"""Lists the capabilities that every farm of this release has: targets, pipelines, flags and fixed limits."""

from hintfarm_core import limits
from hintfarm_core.flags import ALLOWED_FLAGS
from hintfarm_core.request import PIPELINES
from hintfarm_core.targets import TARGETS
from hintfarm_core.v1.status_pb2 import GetCapabilitiesResponse, Limits, Target
from hintfarm_core.version import __version__


def fixed_capabilities() -> GetCapabilitiesResponse:
    return GetCapabilitiesResponse(
        version=__version__,
        targets=[
            Target(name=t.name, backend=t.backend, architecture=t.architecture) for t in TARGETS.values()
        ],
        pipelines=PIPELINES,
        flags=ALLOWED_FLAGS,
        limits=Limits(
            source_bytes=limits.SOURCE_BYTES,
            tuning_spec_bytes=limits.TUNING_SPEC_BYTES,
            targets=limits.TARGETS,
            hints=limits.HINTS,
            preferences=limits.PREFERENCES,
            variants=limits.VARIANTS,
            flags=limits.FLAGS,
            message_bytes=limits.MESSAGE_BYTES,
        ),
    )
