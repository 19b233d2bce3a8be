"""Validates a compile request, and converts it to the form that the store takes."""

from typing import TypeVar

from google.protobuf.message import DecodeError, Message

from hintfarm_core.errors import RequestError
from hintfarm_core.request import SOURCE, first_steps, inline_bytes
from hintfarm_core.v1.compile_pb2 import PRIORITY_BATCH, PRIORITY_INTERACTIVE, CompileRequest, Priority
from hintfarm_gateway.caller import Caller
from hintfarm_gateway.message_size import INLINE_BYTES
from hintfarm_gateway.settings import Settings
from hintfarm_store.request import CheckedRequest, Quota

M = TypeVar("M", bound=Message)

_NAME_CHARACTERS = 300
_MEMO_BYTES = 8 * 2**20
_MEMO_REQUEST_BYTES = 256 * 2**10
# Roughly what a step's message and key take beside their text.
_STEP_BYTES = 4096
# What the finished entries of one batch may hold while its caller is slow to read.
_BATCH_INLINE_BYTES = 64 * 2**20


def decode(kind: type[M], data: bytes) -> M:
    try:
        return kind.FromString(data)
    except DecodeError:
        raise RequestError(f"the message is no {kind.__name__}; text fields must be UTF-8") from None


class Validator:
    """Validates requests. It memoises the small ones, since a fleet of servers sends the same bytes."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._batch_inline_bytes = min(INLINE_BYTES, _BATCH_INLINE_BYTES // settings.batch_window)
        self._memo: dict[tuple[str, bytes], CheckedRequest] = {}
        self._memo_bytes = 0

    def from_bytes(self, caller: Caller, data: bytes) -> CheckedRequest:
        if len(data) > _MEMO_REQUEST_BYTES:
            return self.single(caller, decode(CompileRequest, data))
        if (checked := self._memo.get((caller.tenant, data))) is None:
            checked = self.single(caller, decode(CompileRequest, data))
            self._remember(data, checked)
        return checked

    def single(self, caller: Caller, request: CompileRequest) -> CheckedRequest:
        return self._check(caller, request, PRIORITY_INTERACTIVE, INLINE_BYTES)

    def batch_entry(self, caller: Caller, request: CompileRequest) -> CheckedRequest:
        return self._check(caller, request, PRIORITY_BATCH, self._batch_inline_bytes)

    def _check(
        self, caller: Caller, request: CompileRequest, default_priority: Priority.ValueType, inline: int
    ) -> CheckedRequest:
        steps = first_steps(request)
        settings = self._settings
        if request.timeout_seconds > settings.max_timeout:
            raise RequestError(
                f"this farm allows a timeout of {settings.max_timeout:g} s, not {request.timeout_seconds:g}"
            )
        priority = request.priority or default_priority
        if priority not in (PRIORITY_INTERACTIVE, PRIORITY_BATCH):
            raise RequestError(f"this farm knows no priority {priority}")
        contents = (
            (steps[0].inputs[SOURCE], inline_bytes(request.source)),
            (steps[0].options.tuning_spec.digest, inline_bytes(request.options.tuning_spec)),
        )
        return CheckedRequest(
            tenant=caller.tenant,
            steps=steps,
            timeout_seconds=request.timeout_seconds or settings.default_timeout,
            interactive=priority == PRIORITY_INTERACTIVE,
            skip_cache=request.skip_cache,
            contents={digest.sha256: data for digest, data in contents if data},
            inline_bytes=0 if request.omit_artifact_data else inline,
            quota=Quota(farm=settings.max_queue, tenant=caller.jobs_in_flight or settings.max_queue),
            # The end of a path says the most.
            name=request.name[-_NAME_CHARACTERS:],
            explain=request.explain,
        )

    def _remember(self, data: bytes, checked: CheckedRequest) -> None:
        size = 2 * len(data) + sum(_STEP_BYTES + 2 * step.ByteSize() for step in checked.steps)
        if size > _MEMO_BYTES // 8:
            return
        # Clearing costs one validation for each hot request, while an LRU would cost time on every hit.
        if self._memo_bytes + size > _MEMO_BYTES:
            self._memo.clear()
            self._memo_bytes = 0
        self._memo[checked.tenant, data] = checked
        self._memo_bytes += size
