"""Holds a result's artifacts: small ones in memory, and large ones in temporary files."""

import os
from collections.abc import Iterator, Mapping
from typing import IO

_CHUNK_BYTES = 2**20


class Spooled:
    """Bytes in a file that has no name, and is gone with this object."""

    def __init__(self, file: IO[bytes]) -> None:
        file.flush()
        self._file, self._size = file, file.tell()

    def __iter__(self) -> Iterator[bytes]:
        for start in range(0, self._size, _CHUNK_BYTES):
            yield os.pread(self._file.fileno(), _CHUNK_BYTES, start)

    def __bytes__(self) -> bytes:
        import mmap

        with mmap.mmap(self._file.fileno(), 0, access=mmap.ACCESS_READ) as mapped:
            return mapped[:]

    def __reduce__(self) -> tuple[type[bytes], tuple[bytes]]:
        return bytes, (bytes(self),)

    def __del__(self) -> None:
        self._file.close()


class Artifacts(Mapping[str, bytes]):
    """Reads a large artifact each time that it is asked for. `contents` can be written out without that."""

    def __init__(self, contents: Mapping[str, bytes | Spooled]) -> None:
        self.contents = contents

    def __getitem__(self, name: str) -> bytes:
        return bytes(self.contents[name])

    def __contains__(self, name: object) -> bool:
        return name in self.contents

    def __iter__(self) -> Iterator[str]:
        return iter(self.contents)

    def __len__(self) -> int:
        return len(self.contents)


def contents_of(artifacts: Mapping[str, bytes]) -> Mapping[str, bytes | Spooled]:
    return artifacts.contents if isinstance(artifacts, Artifacts) else artifacts
