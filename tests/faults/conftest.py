import pytest


def pytest_addoption(parser):
    parser.addoption(
        "--full",
        action="store_true",
        help="with tests/faults: the chaos run of 500 jobs, and the run in network namespaces (needs root)",
    )
    parser.addoption("--chaos-seed", type=int, default=1, help="with tests/faults: the chaos run's seed")


def pytest_ignore_collect(collection_path, config):
    return (collection_path.name == "test_hosts.py" and not config.getoption("full")) or None


@pytest.fixture(scope="session")
def full(request):
    return request.config.getoption("full")
