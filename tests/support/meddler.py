"""A gateway with faults on order: it stands before a real one, and records and changes the calls."""

from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

import grpc
from google.protobuf.message_factory import GetMessageClass

from hintfarm.v1.farm_pb2 import DESCRIPTOR

SERVICE = DESCRIPTOR.services_by_name["FarmService"]


class Meddler:
    """`received[METHOD]` has a list of the request messages for each call.

    `faults[METHOD]` lists what to do to the next calls, one each: `fault(answers, context)` takes the real
    gateway's answers as a lazy iterator, and gives those to send.
    """

    def __init__(self, stub):
        self.received = defaultdict(list)
        self.faults = defaultdict(list)
        self._stub = stub
        handlers = {method.name: self._handler(method) for method in SERVICE.methods}
        self._server = grpc.server(ThreadPoolExecutor(8), options=[("grpc.http2.max_ping_strikes", 0)])
        self._server.add_registered_method_handlers(SERVICE.full_name, handlers)
        self.address = f"127.0.0.1:{self._server.add_insecure_port('127.0.0.1:0')}"
        self._server.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._server.stop(None).wait()

    def calls(self):
        return {method: len(calls) for method, calls in self.received.items() if calls}

    def _handler(self, method):
        def serve(requests, context):
            self.received[method.name].append(seen := [])
            if method.client_streaming:
                requests = (seen.append(request) or request for request in requests)
            else:
                requests = next(requests)
                seen.append(requests)
            answers = self._forward(method, requests, context)
            faults = self.faults[method.name]
            yield from faults.pop(0)(answers, context) if faults else answers

        # On the wire, every kind of call is a stream each way.
        parse = GetMessageClass(method.input_type).FromString
        return grpc.stream_stream_rpc_method_handler(serve, parse, lambda answer: answer.SerializeToString())

    def _forward(self, method, request, context):
        real = getattr(self._stub, method.name)
        call = real(request) if method.server_streaming else real.future(request)
        context.add_callback(call.cancel)
        try:
            yield from call if method.server_streaming else [call.result()]
        except grpc.RpcError as error:
            context.abort(error.code(), error.details())
        except grpc.FutureCancelledError:
            return


def refuse(code, *, after=0, pushback_ms=None):
    """A fault that ends the call with a status, after passing on some answers."""

    def fault(answers, context):
        for _ in range(after):
            yield next(answers)
        if pushback_ms is not None:
            context.set_trailing_metadata([("grpc-retry-pushback-ms", str(pushback_ms))])
        context.abort(grpc.StatusCode[code], f"a planted {code}")

    return fault


def change(edit):
    """A fault that calls `edit` on each answer before it is sent."""

    def fault(answers, _context):
        for answer in answers:
            edit(answer)
            yield answer

    return fault


def strip_data(response):
    for result in response.results:
        for artifact in result.artifacts:
            artifact.ClearField("data")
