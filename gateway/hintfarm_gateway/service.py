"""FarmService: each call is admitted, decoded and handed to the farm, and each refusal becomes a status.

The handlers take and return encoded messages. So nothing is decoded for an unauthenticated caller, and a
message that does not decode is refused like any other wrong request.
"""

import re
import time
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from contextlib import aclosing
from functools import partial
from typing import Any, NoReturn, TypeVar
from urllib.parse import unquote

import grpc
import structlog
from google.protobuf.message import Message

from hintfarm_core.errors import Error, RequestError
from hintfarm_core.v1 import farm_pb2 as api
from hintfarm_core.v1 import jobs_pb2, pins_pb2
from hintfarm_core.v1.compare_pb2 import CompareRequest
from hintfarm_core.v1.status_pb2 import GetStatusRequest, PurgeRequest, PurgeResponse
from hintfarm_gateway.caller import ANONYMOUS, Caller
from hintfarm_gateway.compare import compare
from hintfarm_gateway.errors import UnauthenticatedError
from hintfarm_gateway.farm import Farm
from hintfarm_gateway.statuses import status_of
from hintfarm_gateway.tenants import Tenants
from hintfarm_gateway.validation import decode
from hintfarm_gateway.window import map_unordered
from hintfarm_store.errors import UnavailableError

log = structlog.get_logger()

NAME = api.DESCRIPTOR.services_by_name["FarmService"].full_name
Context = grpc.aio.ServicerContext[Any, bytes]
T = TypeVar("T")


class Service:
    def __init__(self, farm: Farm) -> None:
        self._farm = farm
        self._tenants = farm.settings.tenants
        self._calls = 0
        self._last_call_ended = time.monotonic()

    @property
    def idle_seconds(self) -> float:
        return 0 if self._calls else time.monotonic() - self._last_call_ended

    def handlers(self) -> dict[str, "grpc.RpcMethodHandler[Any, Any]"]:
        return {
            "Compile": grpc.unary_unary_rpc_method_handler(self._unary(self._farm.compile)),
            "Submit": grpc.unary_unary_rpc_method_handler(self._unary(self._submit)),
            "Watch": grpc.unary_stream_rpc_method_handler(self._streaming(self._watch)),
            "Cancel": grpc.unary_unary_rpc_method_handler(self._unary(self._cancel)),
            "CompileBatch": grpc.stream_stream_rpc_method_handler(self._streaming(self._compile_batch)),
            "Compare": grpc.unary_stream_rpc_method_handler(self._streaming(self._compare)),
            "Upload": grpc.stream_unary_rpc_method_handler(self._unary(self._upload)),
            "Download": grpc.unary_stream_rpc_method_handler(self._streaming(self._download)),
            "GetCapabilities": grpc.unary_unary_rpc_method_handler(self._unary(self._capabilities)),
            "GetStatus": grpc.unary_unary_rpc_method_handler(self._unary(self._status)),
            "Purge": grpc.unary_unary_rpc_method_handler(self._unary(self._purge)),
            "ListJobs": grpc.unary_unary_rpc_method_handler(self._unary(self._list_jobs)),
            "CancelJob": grpc.unary_unary_rpc_method_handler(self._unary(self._cancel_job)),
            "Pin": grpc.stream_unary_rpc_method_handler(self._unary(self._pin)),
            "Unpin": grpc.unary_unary_rpc_method_handler(self._unary(self._unpin)),
            "ListPins": grpc.unary_unary_rpc_method_handler(self._unary(self._list_pins)),
            "FindResults": grpc.unary_unary_rpc_method_handler(self._unary(self._find_results)),
        }

    def _unary(
        self, handle: Callable[[Caller, T], Awaitable[bytes]]
    ) -> Callable[[T, Context], Awaitable[bytes]]:
        async def call(request: T, context: Context) -> bytes:
            self._calls += 1
            try:
                return await handle(self._admit(context), request)
            except Exception as error:
                await _refuse(context, error)
            finally:
                self._call_ended()

        return call

    def _streaming(
        self, handle: Callable[[Caller, T], AsyncGenerator[Message]]
    ) -> Callable[[T, Context], Awaitable[None]]:
        # Not a generator itself: gRPC would leave it, and the work behind it, to the garbage collector.
        async def call(request: T, context: Context) -> None:
            self._calls += 1
            try:
                async with aclosing(handle(self._admit(context), request)) as messages:
                    async for message in messages:
                        await context.write(message.SerializeToString())
            except grpc.aio.BaseError:
                return  # The caller left during a write.
            except Exception as error:
                await _refuse(context, error)
            finally:
                self._call_ended()

        return call

    def _call_ended(self) -> None:
        self._calls -= 1
        self._last_call_ended = time.monotonic()

    def _admit(self, context: Context) -> Caller:
        return self._tenant_of(context)._replace(origin=partial(_origin, context))

    def _tenant_of(self, context: Context) -> Caller:
        if self._tenants is None:
            return ANONYMOUS
        try:
            caller = _authenticate(self._tenants, context)
        except UnauthenticatedError as error:
            log.info("caller refused", peer=context.peer(), cause=str(error))
            raise
        if caller.rate:
            caller.rate.take()
        return caller

    async def _submit(self, caller: Caller, data: bytes) -> bytes:
        request = decode(api.SubmitRequest, data)
        submission = await self._farm.submit(caller, request.request, request.needs_watcher)
        return api.SubmitResponse(id=submission).SerializeToString()

    def _watch(self, caller: Caller, data: bytes) -> AsyncGenerator[Message]:
        return self._farm.watch(caller, decode(api.WatchRequest, data).id)

    async def _cancel(self, caller: Caller, data: bytes) -> bytes:
        await self._farm.cancel(caller, decode(api.CancelRequest, data).id)
        return api.CancelResponse().SerializeToString()

    def _compile_batch(self, caller: Caller, entries: AsyncIterator[bytes]) -> AsyncGenerator[Message]:
        return map_unordered(entries, partial(self._batch_entry, caller), self._farm.settings.batch_window)

    async def _batch_entry(self, caller: Caller, data: bytes) -> api.CompileBatchResponse:
        entry = decode(api.CompileBatchRequest, data)
        try:
            response = await self._farm.compile_entry(caller, entry.request)
            await self._farm.fit(caller, response)
        except UnavailableError:
            raise  # It says nothing about this entry, so the stream ends and the caller sends it again.
        except Error as error:
            status = status_of(error)
            refusal = api.Refusal(code=status.code.value[0], message=status.message)
            return api.CompileBatchResponse(index=entry.index, refusal=refusal)
        return api.CompileBatchResponse(index=entry.index, response=response)

    def _compare(self, caller: Caller, data: bytes) -> AsyncGenerator[Message]:
        return compare(self._farm, caller, decode(CompareRequest, data))

    async def _upload(self, caller: Caller, stream: AsyncIterator[bytes]) -> bytes:
        first = decode(api.UploadRequest, await anext(stream, b""))
        if not first.HasField("digest"):
            raise RequestError("the first message of an upload must have the digest")

        async def pieces() -> AsyncIterator[bytes]:
            yield first.data
            async for data in stream:
                yield decode(api.UploadRequest, data).data

        await self._farm.upload(caller, first.digest, pieces())
        return api.UploadResponse(digest=first.digest).SerializeToString()

    async def _download(self, caller: Caller, data: bytes) -> AsyncGenerator[Message]:
        async with aclosing(self._farm.download(caller, decode(api.DownloadRequest, data).digest)) as pieces:
            async for piece in pieces:
                yield api.DownloadResponse(data=piece)

    async def _capabilities(self, _caller: Caller, _data: bytes) -> bytes:
        return (await self._farm.capabilities()).SerializeToString()

    async def _status(self, caller: Caller, data: bytes) -> bytes:
        return (await self._farm.status(caller, decode(GetStatusRequest, data))).SerializeToString()

    async def _list_jobs(self, caller: Caller, data: bytes) -> bytes:
        return (
            await self._farm.jobs(caller, decode(jobs_pb2.ListJobsRequest, data).limit)
        ).SerializeToString()

    async def _cancel_job(self, caller: Caller, data: bytes) -> bytes:
        await self._farm.cancel_job(caller, decode(jobs_pb2.CancelJobRequest, data).id)
        return jobs_pb2.CancelJobResponse().SerializeToString()

    async def _pin(self, caller: Caller, stream: AsyncIterator[bytes]) -> bytes:
        missing = await self._farm.pin(caller, (decode(pins_pb2.PinRequest, data) async for data in stream))
        return pins_pb2.PinResponse(missing=missing).SerializeToString()

    async def _unpin(self, caller: Caller, data: bytes) -> bytes:
        await self._farm.unpin(caller, decode(pins_pb2.UnpinRequest, data).name)
        return pins_pb2.UnpinResponse().SerializeToString()

    async def _list_pins(self, caller: Caller, _data: bytes) -> bytes:
        return pins_pb2.ListPinsResponse(pins=await self._farm.pins(caller)).SerializeToString()

    async def _find_results(self, caller: Caller, data: bytes) -> bytes:
        results = await self._farm.find_results(caller, decode(pins_pb2.FindResultsRequest, data).wanted)
        return pins_pb2.FindResultsResponse(results=results).SerializeToString()

    async def _purge(self, caller: Caller, data: bytes) -> bytes:
        results = await self._farm.purge(caller, decode(PurgeRequest, data))
        return PurgeResponse(results=results).SerializeToString()


def _authenticate(tenants: Tenants, context: Context) -> Caller:
    """Identify the caller. A token overrides a certificate, to tell callers behind one proxy apart."""
    for key, value in context.invocation_metadata() or ():
        if key == "authorization":
            scheme, _, token = str(value).strip().partition(" ")
            if scheme.lower() != "bearer":
                raise UnauthenticatedError("write the metadata as `authorization: Bearer TOKEN`")
            return tenants.with_token(token.strip())
    certificate = context.auth_context()
    names = (*certificate.get("x509_subject_alternative_name", ()), *certificate.get("x509_common_name", ()))
    return tenants.with_certificate(name.decode(errors="replace") for name in names)


def _origin(context: Context) -> str:
    """Return the `USER@HOST` that a client puts in its user agent, and the address that it calls from."""
    metadata = {key: str(value) for key, value in context.invocation_metadata() or ()}
    claimed = re.search(r"hintfarm/\S+ \(([!-(*-~]{1,100})\)", metadata.get("user-agent", ""))
    kind, _, peer = unquote(context.peer()).partition(":")
    address = "" if kind == "unix" else peer.rpartition(":")[0]
    return " ".join(filter(None, (claimed and claimed[1], address)))


async def _refuse(context: Context, error: Exception) -> NoReturn:
    await context.abort(*status_of(error))
