"""Keeps the modules that `load` has compiled on disk, for a start while the farm is down."""

import hashlib
import logging
from contextlib import suppress

from google.protobuf.message import DecodeError

from hintfarm._files import write_atomically
from hintfarm._local_farm.directory import FarmDirectory
from hintfarm_core.content import digest_of
from hintfarm_core.v1.blob_pb2 import ARTIFACT_KIND_MODULE
from hintfarm_core.v1.compile_pb2 import CompileRequest, TargetResult
from hintfarm_runtime.settings import Module

# The number is the format's version. A file is a TargetResult with the report and the module's bytes.
_FOLDER = "modules-1"
_MOST_MODULES = 32


class KeptModule:
    def __init__(self, request: CompileRequest) -> None:
        """Take a request whose source and tuning spec are digests."""
        self._directory = FarmDirectory.of_user(_FOLDER)
        key = hashlib.sha256(request.SerializeToString(deterministic=True)).hexdigest()
        self._path = self._directory.folder / key

    def read(self) -> Module | None:
        with suppress(OSError, DecodeError, ValueError):
            result = TargetResult.FromString(self._path.read_bytes())
            (module,) = result.artifacts
            if digest_of(module.data) == module.digest and result.HasField("report"):
                return Module(module.data, result.report.SerializeToString())
        return None

    def write(self, module: Module) -> None:
        """A server with a read-only home still starts."""
        result = TargetResult()
        result.report.ParseFromString(module.report)
        result.artifacts.add(kind=ARTIFACT_KIND_MODULE, data=module.data, digest=digest_of(module.data))
        try:
            self._path.parent.mkdir(0o700, parents=True, exist_ok=True)
            write_atomically(self._path, result.SerializeToString())
            files = sorted(self._path.parent.glob("[!.]*"), key=lambda each: each.stat().st_mtime)
            for oldest in files[:-_MOST_MODULES]:
                oldest.unlink(missing_ok=True)
        except OSError as error:
            logging.getLogger("hintfarm").warning("the module is not kept for the next start: %s", error)
