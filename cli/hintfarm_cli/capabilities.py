"""Lists the capabilities of this installation, for commands that have no server to ask."""

from importlib.util import find_spec

from hintfarm_core.capabilities import fixed_capabilities
from hintfarm_core.v1.status_pb2 import GetCapabilitiesResponse


def installed_capabilities() -> GetCapabilitiesResponse:
    capabilities = fixed_capabilities()
    if find_spec("hintfarm_pipelines"):
        from hintfarm_pipelines.toolchain import COMPILER

        capabilities.compilers.append(COMPILER)
    return capabilities
