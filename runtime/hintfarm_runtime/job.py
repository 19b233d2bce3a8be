"""Measures each source in a process of its own, so that a driver's crash loses only that source."""

import multiprocessing
import signal
from collections.abc import Sequence
from multiprocessing.connection import Connection

from hintfarm import Result
from hintfarm_core.v1.blob_pb2 import ARTIFACT_KIND_MODULE
from hintfarm_core.v1.compare_pb2 import RUN_OUTCOME_FAILED, Comparison, MeasuredRun
from hintfarm_runtime.settings import FEWEST_ROUNDS, Module, RunSettings

__all__ = ["FEWEST_ROUNDS", "RunSettings", "run_source"]


def run_source(source: int, results: Sequence[Result | None], settings: RunSettings) -> list[MeasuredRun]:
    """Run each function of one source under each arm."""
    # gRPC's threads do not survive a fork.
    context = multiprocessing.get_context("spawn")
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=_serve, args=(list(map(_module, results)), settings, sender))
    with receiver:
        with sender:
            process.start()
        try:
            runs = list(Comparison.FromString(receiver.recv_bytes()).runs)
        except EOFError:
            process.join()
            code = process.exitcode or 0
            how = f"died of {signal.Signals(-code).name}" if code < 0 else f"ended with status {code}"
            reason = f"the process that ran these arms {how}"
            runs = [
                MeasuredRun(arm=arm, outcome=RUN_OUTCOME_FAILED, reason=reason) for arm in range(len(results))
            ]
        finally:
            process.kill()
            process.join()
    for run in runs:
        run.source = source
    return runs


def _module(result: Result | None) -> Module:
    if result is None or not result.ok:
        return Module(b"", b"")
    is_program = any(artifact.kind == ARTIFACT_KIND_MODULE for artifact in result.proto.artifacts)
    return Module(result.module if is_program else b"", result.report.SerializeToString())


def _serve(modules: Sequence[Module], settings: RunSettings, sender: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    from hintfarm_runtime.measure import measure

    sender.send_bytes(Comparison(runs=measure(modules, settings)).SerializeToString())
