"""Evaluates and checks the launch contract of a raw kernel."""

import operator
from collections.abc import Callable, Sequence
from contextlib import suppress

from hintfarm_core.errors import RequestError
from hintfarm_core.hints import Hint
from hintfarm_core.ranges import Interval, ceildiv
from hintfarm_core.v1.kernel_report_pb2 import Expression, KernelReport
from hintfarm_core.v1.report_pb2 import Report

_OPERATORS: dict[str, Callable[[int, int], int]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "floordiv": operator.floordiv,
    "ceildiv": ceildiv,
    "mod": operator.mod,
    "min": min,
    "max": max,
}


def check_launch(kernel: KernelReport, constants: Sequence[int]) -> None:
    """Check a kernel's 32-bit push constants against the hints that it was compiled for.

    Raises RequestError, naming the broken hint. A raw kernel does not check them itself: launched with
    such constants, it may compute a wrong answer or fault.
    """
    words = _words(kernel, constants)
    for constraint in kernel.launch.constraints:
        value = sum(words[ordinal] << 32 * index for index, ordinal in enumerate(constraint.constants))
        allowed = Interval.from_proto(constraint.range)
        if value not in allowed:
            low, *high = constraint.constants
            hint = Hint(constant=low, values=allowed)
            where = f" (with const{high[0]} as its high word)" if high else ""
            raise RequestError(f"kernel {kernel.name}: {value} breaks the hint {hint}{where}")


def choose_kernel(report: Report, name: str, constants: Sequence[int]) -> KernelReport:
    """Return the kernel to launch for a dispatch's export: the first variant that allows the constants.

    Without such a variant, that is the export itself. Raises RequestError as `check_launch` does.
    """
    kernels = {each.name: each for each in report.kernels}
    if name not in kernels:
        raise RequestError(f"there is no kernel {name!r}; the report has {', '.join(kernels)}")
    for variant in report.variants:
        if variant.function == name and variant.shapes:
            for candidate in (kernels[each] for each in variant.kernels):
                with suppress(RequestError):
                    check_launch(candidate, constants)
                    return candidate
    check_launch(kernels[name], constants)
    return kernels[name]


def workgroup_count(
    kernel: KernelReport, constants: Sequence[int], workload: Sequence[int] | None = None
) -> tuple[int, int, int]:
    """Return the workgroups to launch in x, y and z, after `check_launch` has passed.

    The workload is worked out from the push constants. Give it only for a kernel whose constants do not
    hold it, as in a hand-written `hal.executable.source`; RequestError says when.
    """
    check_launch(kernel, constants)
    contract = kernel.launch
    if len(contract.workgroup_count) != 3:
        raise RequestError(
            f"kernel {kernel.name}: its workgroup count is not known: {contract.unknown_count}"
        )
    if workload is not None and len(workload) != len(contract.workload):
        raise RequestError(
            f"kernel {kernel.name} has a workload of {len(contract.workload)} values, not {len(workload)}"
        )

    def evaluate(expression: Expression) -> int:
        if expression.op == "literal":
            return expression.value
        if expression.op == "constant":
            return operator.index(constants[expression.value])
        if expression.op == "workload":
            if workload is not None:
                return operator.index(workload[expression.value])
            if not contract.workload[expression.value].op:
                raise RequestError(
                    f"kernel {kernel.name}: no push constant holds value {expression.value} of its workload; "
                    "pass `workload`"
                )
            return evaluate(contract.workload[expression.value])
        if expression.op not in _OPERATORS:
            raise RequestError(
                f"kernel {kernel.name}: this hintfarm does not know {expression.op!r}; upgrade it"
            )
        return _OPERATORS[expression.op](*map(evaluate, expression.operands))

    try:
        x, y, z = map(evaluate, contract.workgroup_count)
    except ZeroDivisionError as error:
        raise RequestError(f"kernel {kernel.name}: its workgroup count divides by zero here") from error
    return x, y, z


def _words(kernel: KernelReport, constants: Sequence[int]) -> list[int]:
    if len(constants) != kernel.constant_count:
        raise RequestError(
            f"kernel {kernel.name} takes {kernel.constant_count} push constants, not {len(constants)}"
        )
    # NumPy's integers would overflow in the shifts.
    words = [operator.index(each) for each in constants]
    for ordinal, word in enumerate(words):
        if not 0 <= word < 2**32:
            raise RequestError(
                f"kernel {kernel.name}: const{ordinal} is {word}, but a push constant is an unsigned 32-bit "
                "word; a 64-bit value takes two"
            )
    return words
