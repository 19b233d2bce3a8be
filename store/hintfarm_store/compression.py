"""Compresses with zstd. Each frame has a checksum, so reading it detects corruption."""

import threading

import zstandard

from hintfarm_core.v1.compile_pb2 import TargetResult

# Protobuf's own limit.
_RESULT_BYTES = 2**31


class CorruptFrameError(Exception):
    pass


class _Contexts(threading.local):
    """Keeps zstd contexts for each thread: creating one is slow, and threads cannot share one."""

    def __init__(self) -> None:
        # Weights hardly compress at any level, and MLIR and machine code do well at the fastest.
        self.compressor = zstandard.ZstdCompressor(level=1, write_checksum=True)
        self.decompressor = zstandard.ZstdDecompressor()


_contexts = _Contexts()


def compress(data: bytes | memoryview) -> bytes:
    return _contexts.compressor.compress(data)


def decompress(frame: bytes, limit: int) -> bytes:
    try:
        # A damaged header could ask for any amount of memory.
        if 0 <= zstandard.frame_content_size(frame) <= limit:
            return _contexts.decompressor.decompress(frame)
    except zstandard.ZstdError:
        pass
    raise CorruptFrameError


def compress_result(result: TargetResult) -> bytes:
    return compress(result.SerializeToString())


def decompress_result(frame: bytes) -> TargetResult:
    return TargetResult.FromString(decompress(frame, _RESULT_BYTES))
