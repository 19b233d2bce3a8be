"""Gets a model's modules from the farm, or the first one from disk if the farm does not answer."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from importlib.util import find_spec

from hintfarm._blobs import read_source
from hintfarm._client import Client
from hintfarm._connect import Settings
from hintfarm._local_farm.launcher import NoRedisError
from hintfarm._request import Request, option_keywords, request_message
from hintfarm._results import Result
from hintfarm_core.content import digest_of
from hintfarm_core.errors import DeadlineError, UnavailableError
from hintfarm_runtime.loader.module_cache import KeptModule
from hintfarm_runtime.settings import Module

# How long a start waits for the farm if the module is on disk.
_PATIENCE_SECONDS = 5


class Compiler:
    def __init__(self, request: Request, server: str | Sequence[str] | None, settings: Settings) -> None:
        """Take a request for MLIR and one target. Its files are read now, and never again."""
        spec = None if request.tuning_spec is None else read_source(request.tuning_spec)
        self._source, self._server, self._settings = read_source(request.source), server, settings
        self._request = replace(request, source=self._source, tuning_spec=spec)

    def first(self) -> Module:
        """Ask the farm before the disk, as its pipelines may have been corrected since."""
        key = request_message(self._request)
        key.source.digest.CopyFrom(digest_of(self._source))
        key.options.tuning_spec.digest.CopyFrom(digest_of(read_source(self._request.tuning_spec or b"")))
        kept = KeptModule(key)
        earlier = kept.read()
        try:
            module = self._compile(self._request, _PATIENCE_SECONDS if earlier else None)
        except (UnavailableError, DeadlineError) as error:
            if earlier is None:
                raise
            logging.getLogger("hintfarm").warning("serving the module of an earlier start: %s", error)
            return earlier
        kept.write(module)
        return module

    def preferring(self, more: Sequence[str]) -> Module:
        request = replace(self._request, prefer=[*self._request.prefer, *more], priority="batch")
        return self._compile(request, None)

    def _compile(self, request: Request, deadline: float | None) -> Module:
        options = option_keywords(request_message(request).options)
        options |= {
            "tuning_spec": request.tuning_spec,
            "timeout": request.timeout,
            "priority": request.priority,
        }
        try:
            client = Client(self._server, **self._settings)
        except NoRedisError as error:
            if not find_spec("hintfarm_workers"):
                raise
            logging.getLogger("hintfarm").warning("%s: compiling locally, with no cache", error)
            return self._compile_here(request)
        with client:
            if deadline is None:
                return _module(client.compile(self._source, request.targets, **options)[0])
            # A submission goes on after the deadline, so that the next start finds its result.
            submission = client.submit(self._source, request.targets, deadline=deadline, **options)
            return _module(client.watch(submission, deadline=deadline)[0])

    def _compile_here(self, request: Request) -> Module:
        from hintfarm_workers.local import LocalFarm

        message = request_message(request)
        message.source.data = self._source
        if request.tuning_spec is not None:
            message.options.tuning_spec.data = read_source(request.tuning_spec)
        with LocalFarm() as farm:
            (result,) = farm.compile(message).results
        return _module(Result(result, {each.name: each.data for each in result.artifacts}))


def _module(result: Result) -> Module:
    return Module(result.module, result.report.SerializeToString())
