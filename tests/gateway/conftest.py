import pytest

from tests.gateway.calls import queued
from tests.support.farm import Farm
from tests.support.processes import wait_until


@pytest.fixture(scope="session")
def stub(farm):
    return farm.stub()


@pytest.fixture(scope="session")
def _farm_to_disturb(tmp_path_factory):
    with Farm(tmp_path_factory.mktemp("own-farm"), gateways=2, slots=1) as running:
        yield running


@pytest.fixture(scope="module")
def own_farm(_farm_to_disturb):
    """Two gateways and one slot, which a module may freeze and restart. Gateways that it adds go with it."""
    farm = _farm_to_disturb
    farm.wait_until_ready()
    wait_until(lambda: queued(farm) == (0, 0), "an earlier module's jobs to end")
    yield farm
    for gateway in farm.gateways[2:]:
        farm.remove(gateway)
