"""Run IREE's own end-to-end tests through the farm, and those that fail there with stock IREE too.

    python -m benchmarks.iree_e2e IREE_CHECKOUT/tests/e2e -t vulkan

The exit status is 1 if a function passes with stock IREE and not through the farm.
"""

import argparse
import multiprocessing
import os
import subprocess
import sys
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
from iree import runtime

from benchmarks.kernels.builds import module_of, with_iree
from hintfarm_core.v1.blob_pb2 import Content
from hintfarm_core.v1.compile_pb2 import CompileRequest
from hintfarm_core.v1.report_pb2 import Report
from hintfarm_runtime.devices import find_device
from hintfarm_runtime.errors import RUNTIME_ERRORS, NotRunError, describe_error
from hintfarm_runtime.program import Program
from hintfarm_runtime.transfer import to_host
from hintfarm_workers.local import LocalFarm

FILE_SECONDS = 40
# For each function, why it failed, or nothing. The empty name stands for a file that did not get so far.
Faults = dict[str, str]


class Checks:
    """Stands in for IREE's `check` module, which its Python runtime lacks."""

    def __init__(self, device: Any) -> None:
        self.faults: list[str] = []
        self._device = device

    def module(self) -> Any:
        interface = runtime.PyModuleInterface("check", lambda _: self)
        interface.export("expect_true", "0i_v", lambda _, value: self._expect(value, "it is false"))
        interface.export("expect_false", "0i_v", lambda _, value: self._expect(not value, "it is true"))
        interface.export(
            "expect_all_true", "0rr_v", lambda _, __, x: self._expect(self._read(x).all(), "false")
        )
        interface.export("expect_eq", "0rrr_v", Checks._compare)
        interface.export("expect_almost_eq", "0rrrff_v", Checks._compare)
        return interface.create()

    def _compare(self, _: object, left: Any, right: Any, atol: float = 0, rtol: float = 0) -> None:
        found, expected = self._read(left), self._read(right)
        if found.shape != expected.shape or not (atol or rtol):
            agrees = (found.shape, found.tobytes()) == (expected.shape, expected.tobytes())
        else:
            agrees = np.allclose(found.astype(complex), expected.astype(complex), rtol, atol, equal_nan=True)
        self._expect(agrees, f"{found.ravel()[:8]} is not {expected.ravel()[:8]}")

    def _read(self, reference: Any) -> Any:
        values = runtime.VmVariantList(1)
        values.push_ref(reference)
        return to_host(self._device, values)[0]

    def _expect(self, holds: object, fault: str) -> None:
        self.faults += [fault] * (not holds)


def run_functions(module: bytes, target: str) -> Faults:
    device = find_device(Report(target=target))
    checks, faults = Checks(device.handle), {}
    try:
        program = Program(module, device, more=[checks.module()])
    except NotRunError as error:
        return {"": str(error)}
    for name in program.functions:
        try:
            program.call(name)
        except (NotRunError, *RUNTIME_ERRORS) as error:
            checks.faults.append(describe_error(error))
        faults[name], checks.faults = "; ".join(checks.faults), []
    return faults


class Runner:
    """Runs modules in another process, and starts a new one after a crash or a hang."""

    def __init__(self, target: str) -> None:
        self._target, self._pool = target, multiprocessing.get_context("spawn").Pool(1)

    def run(self, module: bytes) -> Faults:
        try:
            return self._pool.apply_async(run_functions, (module, self._target)).get(FILE_SECONDS)
        except multiprocessing.TimeoutError:
            self._pool.terminate()
            self._pool = multiprocessing.get_context("spawn").Pool(1)
            return {"": f"it crashed, or ran for more than {FILE_SECONDS} s"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("paths", nargs="+", type=Path, help="files, or folders of them")
    parser.add_argument("-t", "--target", default="vulkan")
    options = parser.parse_args()
    files = [file for path in options.paths for file in sorted(path.rglob("*.mlir")) or [path]]
    os.environ.update(GALLIVM_PERF="nopt", LP_NUM_THREADS="0")
    runner, counts = Runner(options.target), Counter[str]()
    with LocalFarm(slots=1) as farm:
        for file in (each for each in files if b"check.expect" in each.read_bytes()):
            request = CompileRequest(
                source=Content(data=file.read_bytes()), targets=[options.target], timeout_seconds=FILE_SECONDS
            )
            result = farm.compile(request).results[0]
            ours = (
                {"": result.failure.message} if result.HasField("failure") else runner.run(module_of(result))
            )
            counts["functions pass through the farm"] += list(ours.values()).count("")
            counts["files fail in part or whole" if any(ours.values()) else "files pass"] += 1
            if not any(ours.values()):
                continue
            try:
                stock = runner.run(with_iree(file.read_bytes(), options.target).module)
            except subprocess.CalledProcessError:
                stock = {"": "it does not compile"}
            lost = [name for name, fault in stock.items() if not fault and ours.get(name, True)]
            counts["functions pass only with stock IREE"] += len(lost)
            name, fault = next((name, fault) for name, fault in ours.items() if fault)
            verdict = f"LOST {', '.join(lost)}" if lost else "stock fails too"
            print(f"{file}: {verdict}: {name} {' '.join(fault.split())[:300]}", flush=True)
    print(", ".join(f"{count} {what}" for what, count in counts.items()))
    sys.exit(bool(counts["functions pass only with stock IREE"]))


if __name__ == "__main__":
    main()
