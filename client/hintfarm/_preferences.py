"""Keeps an older farm, which ignores fields that it does not know, from dropping preferences in silence."""

from collections.abc import Sequence

from hintfarm._retry import Call
from hintfarm_core.errors import RequestError
from hintfarm_core.v1.compile_pb2 import TargetResult
from hintfarm_core.v1.report_pb2 import PREFERENCE_FATE_DROPPED
from hintfarm_core.v1.status_pb2 import GetCapabilitiesRequest

_IGNORED = "an older gateway or worker of the farm ignored it"


async def require_preferences(call: Call) -> None:
    capabilities = await call.rpc("GetCapabilities", GetCapabilitiesRequest())
    if not capabilities.limits.preferences:
        raise RequestError(
            f"this farm runs hintfarm {capabilities.version}, which would ignore preferences; "
            "upgrade it, or leave them out"
        )


def report_ignored(result: TargetResult, prefer: Sequence[str]) -> None:
    """Give the preferences a fate if the farm gave them none, as one that is half upgraded may."""
    if prefer and not result.HasField("failure") and not result.report.preferences:
        for text in prefer:
            result.report.preferences.add(preference=text, fate=PREFERENCE_FATE_DROPPED, reason=_IGNORED)
            message = f"the preference {text} got no kernels: {_IGNORED}"
            result.report.warnings.add(code="unused-preference", message=message)
