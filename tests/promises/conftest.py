import pytest

from tests.promises.installs import RELEASES, Install, Release


@pytest.fixture(scope="session", params=RELEASES, ids=lambda folder: folder.name)
def release(request, tmp_path_factory):
    return Release(tmp_path_factory.mktemp("release"), request.param)


@pytest.fixture(scope="session")
def today(tmp_path_factory):
    return Install(tmp_path_factory.mktemp("today"))
