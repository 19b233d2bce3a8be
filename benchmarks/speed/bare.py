"""The floor for a cache hit: a grpc.aio server on uvloop whose handler is one Redis GET."""

import sys

import grpc
import redis.asyncio
import uvloop

METHOD = "/bare/Get"


async def serve(address: str, url: str) -> None:
    store = redis.asyncio.Redis.from_url(url)

    async def get(key: bytes, _: object) -> bytes:
        return await store.get(key)

    server = grpc.aio.server()
    handlers = {"Get": grpc.unary_unary_rpc_method_handler(get)}
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler("bare", handlers)])
    server.add_insecure_port(address)
    await server.start()
    await server.wait_for_termination()


if __name__ == "__main__":
    uvloop.run(serve(*sys.argv[1:]))
