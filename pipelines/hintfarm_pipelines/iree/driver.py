"""Runs IREE in this process, and turns its diagnostics into failures."""

import codecs
import ctypes
import io
import mmap
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from enum import StrEnum
from typing import ClassVar

from iree.compiler import ir
from iree.compiler.api import ctypes_dl

from hintfarm_core.v1 import compile_pb2, report_pb2
from hintfarm_pipelines.errors import StepError, first_error
from hintfarm_pipelines.iree.locations import SOURCE_NAME, position, spec_line
from hintfarm_pipelines.iree.versions import THIS_RELEASE
from hintfarm_pipelines.toolchain import COMPILER

# A diagnostic can hold a whole function with its weights.
_MESSAGE_CHARACTERS = 2000
_DIAGNOSTICS = 20
_SEVERITIES = {
    ir.DiagnosticSeverity.ERROR: report_pb2.SEVERITY_ERROR,
    ir.DiagnosticSeverity.WARNING: report_pb2.SEVERITY_WARNING,
}


class Phase(StrEnum):
    """The points of IREE's pipeline at which hintfarm stops or resumes it."""

    START = "start"
    INPUT = "input"
    ABI = "abi"
    PREPROCESSED = "preprocessing"
    OPTIMIZED = "global-optimization"
    DISPATCHES = "dispatch-creation"
    FLOW = "flow"
    STREAM = "stream"
    SOURCES = "executable-sources"
    CONFIGURED = "executable-configurations"
    TRANSLATED = "executable-targets"
    SERIALIZED = "hal"
    VM = "vm"
    END = "end"

    def precedes(self, other: "Phase") -> bool:
        return list(Phase).index(self) < list(Phase).index(other)


class Driver:
    """Drives the compiler under one set of flags.

    Many flags are process-wide and can be read only once, so all of a process's Drivers have the same
    `flags`. Each has a context of its own. A flag that the compiler does not know ends the process, with the
    cause on standard error. Diagnostics go through our own handler: MLIR's would open and quote any file
    that a location names.
    """

    # They are never freed: IR may outlive its Driver, and the process ends soon.
    _all: ClassVar[list["Driver"]] = []

    def __init__(
        self,
        flags: Sequence[str],
        watcher: Callable[[list[report_pb2.Diagnostic]], None] = lambda _: None,
        session_flags: Sequence[str] = (),
    ) -> None:
        """`watcher` gets the diagnostics whenever they grow, as a crash may follow."""
        self._flags = list(flags)
        if not self._all:
            ctypes_dl._initializeGlobalCL("iree-compile", "--mlir-disable-threading", *flags)
            if THIS_RELEASE.handlers_need_gil:
                _keep_gil()
        elif self._flags != self._all[0]._flags:
            raise RuntimeError("this process has already read other flags")
        self._all.append(self)
        self._session = ctypes_dl.Session()
        self._session.set_flags(*session_flags)
        self.context = self._session.context
        self.context.emit_error_diagnostics = True
        self.diagnostics: list[report_pb2.Diagnostic] = []
        self._watcher = watcher
        self._mapped: list[mmap.mmap] = []
        self._handler = self.context.attach_diagnostic_handler(self._record)

    def set_flags(self, *flags: str) -> None:
        self._session.set_flags(*flags)

    def parse(self, source: bytes | mmap.mmap, name: str = SOURCE_NAME) -> ir.Operation:
        """Parse text or bytecode to a verified `builtin.module`."""
        with self._session.invocation() as invocation:
            buffer = self._open(source, name)
            self._check(
                lambda: invocation.parse_source(buffer),
                f"IREE {COMPILER.version} cannot parse the {'source' if name == SOURCE_NAME else name}",
                compile_pb2.FAILURE_KIND_PARSE,
            )
            return invocation.export_module()

    def run_passes(self, module: ir.Operation, pipeline: str) -> None:
        """Run a textual pipeline, without its outer `builtin.module(...)`, on a top-level module."""
        with self._invocation(module) as invocation:
            self._check(lambda: invocation.execute_text_pass_pipeline(pipeline))

    def run_phases(self, module: ir.Operation, start: Phase = Phase.START, end: Phase = Phase.END) -> None:
        """Do to a program what `--compile-from=START --compile-to=END` does."""
        with self._invocation(module) as invocation:
            # The C API has these two; IREE's Python wrapper of it does not.
            handle = ctypes.c_void_p(invocation._inv_p)
            ctypes_dl._dylib.ireeCompilerInvocationSetCompileFromPhase(handle, start.encode())
            ctypes_dl._dylib.ireeCompilerInvocationSetCompileToPhase(handle, end.encode())
            self._check(invocation.execute)

    def run_executable_pipeline(self, module: ir.Operation) -> None:
        """Do what `--compile-mode=hal-executable` does."""
        pipeline = ctypes_dl.PipelineType.IREE_COMPILER_PIPELINE_HAL_EXECUTABLE
        with self._invocation(module) as invocation:
            self._check(lambda: invocation.execute(pipeline))

    @contextmanager
    def vmfb(self, module: ir.Operation) -> Iterator[memoryview]:
        """Serialise a program that has been through every phase. The bytes last for the block."""
        with self._invocation(module) as invocation, ctypes_dl.Output.open_membuffer() as output:
            try:
                invocation.output_vm_bytecode(output)
            except ValueError as error:
                raise self._failure(str(error), compile_pb2.FAILURE_KIND_COMPILE) from error
            yield output.map_memory()

    def _open(self, source: bytes | mmap.mmap, name: str) -> ctypes_dl.Source:
        start = source[:4]
        if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or b"\\0" in start:
            raise StepError(compile_pb2.FAILURE_KIND_PARSE, "the source is not UTF-8 text or MLIR bytecode")
        if isinstance(source, bytes):
            # Resources in bytecode must be aligned in memory, and `bytes` are not.
            data, source = source, mmap.mmap(-1, len(source), mmap.MAP_PRIVATE)
            source.write(data)
        # The IR goes on pointing at its resources.
        self._mapped.append(source)
        skipped = len(codecs.BOM_UTF8) * start.startswith(codecs.BOM_UTF8)
        text, handle = (
            (ctypes.c_char * (len(source) - skipped)).from_buffer(source, skipped),
            ctypes.c_void_p(),
        )
        # The wrapper's own wrap_buffer takes only `bytes`.
        ctypes_dl._handle_error(
            ctypes_dl._dylib.ireeCompilerSourceWrapBuffer(
                self._session._session_p, name.encode(), text, len(text), False, ctypes.byref(handle)
            )
        )
        return ctypes_dl.Source(self._session, handle, text)

    def _invocation(self, module: ir.Operation) -> ctypes_dl.Invocation:
        invocation = self._session.invocation()
        try:
            invocation.import_module(module.operation)
        except RuntimeError as error:
            raise self._failure("the IR is not valid", compile_pb2.FAILURE_KIND_COMPILE) from error
        return invocation

    def _check(
        self,
        action: Callable[[], bool],
        what: str = "",
        kind: compile_pb2.FailureKind.ValueType = compile_pb2.FAILURE_KIND_COMPILE,
    ) -> None:
        if not action():
            raise self._failure(what, kind)

    def _failure(self, what: str, kind: compile_pb2.FailureKind.ValueType) -> StepError:
        if error := first_error(self.diagnostics):
            return StepError(kind, f"{what}: {error}" if what else error, self.diagnostics)
        return StepError(kind, what or f"IREE {COMPILER.version} failed and gave no cause", self.diagnostics)

    def _record(self, diagnostic: ir.Diagnostic) -> bool:
        """Keep the diagnostics from the first error on, or the warnings while there is no error."""
        if diagnostic.severity == ir.DiagnosticSeverity.ERROR and not first_error(self.diagnostics):
            self.diagnostics.clear()
        room = _DIAGNOSTICS - len(self.diagnostics)
        if diagnostic.severity in _SEVERITIES and room:
            self.diagnostics += (
                report_pb2.Diagnostic(
                    severity=_SEVERITIES.get(each.severity, report_pb2.SEVERITY_NOTE),
                    message=_message(each)[:_MESSAGE_CHARACTERS],
                    position=position(each.location),
                )
                for each in (diagnostic, *diagnostic.notes)[:room]
            )
            self._watcher(self.diagnostics)
        return True


def _keep_gil() -> None:
    """Rebind the calls that can give a diagnostic, so that ctypes does not release the GIL for them."""
    library = ctypes_dl._dylib
    holding = ctypes.PyDLL(library._name, handle=library._handle)
    for call in ("ImportBorrowModule", "OutputVMBytecode", "ParseSource", "Pipeline", "RunPassPipeline"):
        name = f"ireeCompilerInvocation{call}"
        old, new = getattr(library, name), getattr(holding, name)
        new.restype, new.argtypes = old.restype, old.argtypes
        setattr(library, name, new)


def _message(diagnostic: ir.Diagnostic) -> str:
    # A diagnostic's `position` is for the source alone.
    place = f"line {line}: " if (line := spec_line(diagnostic.location)) else ""
    try:
        return place + str(diagnostic.message)
    except UnicodeDecodeError as error:
        return place + error.object.decode(errors="replace")


def bytecode(operation: ir.Operation) -> bytes:
    buffer = io.BytesIO()
    operation.write_bytecode(buffer)
    return buffer.getvalue()
