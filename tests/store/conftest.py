import pytest

from tests.support.redis import RedisServer


@pytest.fixture(scope="module")
def shared_redis():
    with RedisServer() as server:
        yield server


@pytest.fixture
def redis(shared_redis):
    shared_redis.client.flushall()
    return shared_redis
