"""Compression. Each frame has a checksum, so damage shows when it is read."""

import threading

import zstandard

from hintfarm_core.v1.compile_pb2 import TargetResult

# Protobuf's own limit.
_RESULT_BYTES = 2**31


class BrokenFrameError(Exception):
    pass


class _Contexts(threading.local):
    """Making a context costs as much as a small blob does, and threads cannot share one."""

    def __init__(self) -> None:
        # Weights hardly compress at any level, and MLIR and machine code do well at the fastest.
        self.compressor = zstandard.ZstdCompressor(level=1, write_checksum=True)
        self.decompressor = zstandard.ZstdDecompressor()


_contexts = _Contexts()


def pack(data: bytes | memoryview) -> bytes:
    return _contexts.compressor.compress(data)


def unpack(frame: bytes, limit: int) -> bytes:
    try:
        # A damaged header could ask for any amount of memory.
        if 0 <= zstandard.frame_content_size(frame) <= limit:
            return _contexts.decompressor.decompress(frame)
    except zstandard.ZstdError:
        pass
    raise BrokenFrameError


def pack_result(result: TargetResult) -> bytes:
    return pack(result.SerializeToString())


def unpack_result(frame: bytes) -> TargetResult:
    return TargetResult.FromString(unpack(frame, _RESULT_BYTES))
