"""Runs modules in a process of their own, so that a driver's crash ends only that run."""

import multiprocessing
import signal
from collections.abc import Sequence
from importlib import import_module
from multiprocessing.connection import Connection
from typing import Any

from hintfarm import Result
from hintfarm_core.errors import Error
from hintfarm_core.v1.blob_pb2 import ARTIFACT_KIND_MODULE
from hintfarm_core.v1.compare_pb2 import RUN_OUTCOME_FAILED, MeasuredRun
from hintfarm_runtime.errors import CrashError, describe_exit
from hintfarm_runtime.settings import FEWEST_ROUNDS, Execution, Invocation, Module, RunSettings

__all__ = ["FEWEST_ROUNDS", "RunSettings", "run_function", "run_source"]


def run_source(source: int, results: Sequence[Result | None], settings: RunSettings) -> list[MeasuredRun]:
    """Run each function of one source under each arm."""
    try:
        runs = list(map(MeasuredRun.FromString, _in_child("measure", list(map(_module, results)), settings)))
    except CrashError as error:
        runs = [
            MeasuredRun(arm=arm, outcome=RUN_OUTCOME_FAILED, reason=str(error)) for arm in range(len(results))
        ]
    for run in runs:
        run.source = source
    return runs


def run_function(result: Result, invocation: Invocation, settings: RunSettings) -> Execution:
    """Call one function of a compiled program."""
    execution: Execution = _in_child("execute", _module(result), invocation, settings)
    return execution


def _module(result: Result | None) -> Module:
    if result is None or not result.ok:
        return Module(b"", b"")
    is_program = any(artifact.kind == ARTIFACT_KIND_MODULE for artifact in result.proto.artifacts)
    return Module(result.module if is_program else b"", result.report.SerializeToString())


def _in_child(module: str, *arguments: object) -> Any:
    """Call `main` of one of this package's modules, which this process then need not import."""
    # gRPC's threads do not survive a fork.
    context = multiprocessing.get_context("spawn")
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=_serve, args=(module, arguments, sender))
    with receiver:
        with sender:
            process.start()
        try:
            answer = receiver.recv()
        except EOFError:
            process.join()
            raise CrashError(
                f"the process that ran the module {describe_exit(process.exitcode or 0)}"
            ) from None
        finally:
            process.kill()
            process.join()
    if isinstance(answer, Exception):
        raise answer
    return answer


def _serve(module: str, arguments: Sequence[object], sender: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        sender.send(import_module(f"{__package__}.{module}").main(*arguments))
    except (Error, OSError) as error:
        sender.send(error)
