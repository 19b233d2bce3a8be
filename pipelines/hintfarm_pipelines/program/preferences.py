"""Decides which variants a function gets for the caller's preferences, and reports each preference's fate."""

import math
from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from itertools import islice
from typing import NamedTuple

from iree.compiler import ir

from hintfarm_core import limits
from hintfarm_core.hintable_inputs import Input
from hintfarm_core.hints import Hint
from hintfarm_core.preferences import Bucket, buckets, parse_preferences
from hintfarm_core.ranges import Interval
from hintfarm_core.request import NOHINTS
from hintfarm_core.v1 import report_pb2
from hintfarm_core.v1.compile_pb2 import FAILURE_KIND_HINT
from hintfarm_core.v1.report_pb2 import PreferenceFate
from hintfarm_pipelines.errors import StepError
from hintfarm_pipelines.program.source import Source


class Inputs(NamedTuple):
    """Describes the inputs of a source's functions. Those of a dispatch's export are its push constants."""

    # Raises StepError for a hint that names none.
    named_by: Callable[[Hint], Sequence[Input]]
    # The values that the hints allow.
    allowed: Callable[[Input], Interval]
    width: Callable[[Input], int]


class Preferences:
    """Holds a request's preferences. Creating it refuses those that name nothing or do not fit."""

    def __init__(self, source: Source, inputs: Inputs) -> None:
        self._source, self._inputs = source, inputs
        self._all = [each for text in source.options.prefer for each in parse_preferences(text)]
        self._named = {hint: inputs.named_by(hint) for each in self._all for hint in each.each_hint()}
        self._reports = {each: source.plan.report.preferences.add(preference=str(each)) for each in self._all}
        for hint, named in self._named.items():
            if cause := hint.values.why_invalid(min(map(inputs.width, named))):
                raise StepError(FAILURE_KIND_HINT, f"preference {hint}: {cause}")

    def to_build(self, function: str, obstacle: str = "") -> Iterator[Bucket]:
        """Yield the buckets that a function needs variants for, narrowest first.

        So of two nested buckets a call takes the inner one. `obstacle` says why the function can have none.
        """
        if self._source.options.pipeline == NOHINTS:
            obstacle = "the nohints pipeline strips preferences as it does hints"
        for bucket in sorted(self._buckets(function), key=lambda each: (self._share(each), str(each))):
            if self._share(bucket) == 0:
                self.unreachable(bucket, self._contradiction(bucket))
            elif obstacle:
                self._settle(bucket, report_pb2.PREFERENCE_FATE_DROPPED, obstacle)
            elif self._share(bucket) == 1:
                self._settle(bucket, report_pb2.PREFERENCE_FATE_PROMISED, "the hints allow no other shape")
            else:
                yield bucket

    def built(self, function: str, bucket: Bucket) -> report_pb2.Variant:
        variants = self._source.plan.report.variants
        self._settle(bucket, report_pb2.PREFERENCE_FATE_BUILT, "")
        for preference in bucket.preferences:
            self._reports[preference].variants.append(len(variants))
        return variants.add(function=function, shapes=str(bucket))

    def unreachable(self, bucket: Bucket, reason: str) -> None:
        self._settle(bucket, report_pb2.PREFERENCE_FATE_UNREACHABLE, reason)

    def warn_of_unused(self) -> None:
        for each in self._reports.values():
            if each.fate in (report_pb2.PREFERENCE_FATE_UNREACHABLE, report_pb2.PREFERENCE_FATE_DROPPED):
                message = f"the preference {each.preference} got no kernels: {each.reason}"
                self._source.warn("unused-preference", message)

    def _buckets(self, function: str) -> list[Bucket]:
        """List a function's buckets, with those that hold the same calls as one."""
        every = buckets(
            self._all, lambda hint: [one for one in self._named[hint] if one.function == function]
        )
        found = list(islice(every, limits.PREFERENCES + 1))
        distinct: dict[frozenset[tuple[Input, Interval | None]], Bucket] = {}
        for bucket in found:
            calls = frozenset((input_, self._kept(input_, each)) for input_, each in bucket.bounds.items())
            earlier = distinct.get(calls, bucket)
            distinct[calls] = earlier._replace(preferences=(*{*earlier.preferences, *bucket.preferences},))
        count = sum(0 < self._share(each) < 1 for each in distinct.values())
        if len(found) > limits.PREFERENCES or count > limits.VARIANTS:
            asked = f"more than {limits.PREFERENCES}" if len(found) > limits.PREFERENCES else count
            raise StepError(
                FAILURE_KIND_HINT,
                f"the preferences ask for {asked} variants of {function}, and the limit is "
                f"{limits.VARIANTS}. Preferences on different dimensions multiply; to name one combination, "
                "join its hints with commas, as in dim0=1,dim1=32",
            )
        return list(distinct.values())

    def _kept(self, input_: Input, bounds: Interval) -> Interval | None:
        return bounds.intersect(self._inputs.allowed(input_)) & Interval.unsigned(self._inputs.width(input_))

    def _share(self, bucket: Bucket) -> Fraction:
        """Return the part of the allowed calls that lie in a bucket."""
        return math.prod(
            (
                Fraction(_count(self._kept(input_, bounds)), _count(self._kept(input_, Interval())) or 1)
                for input_, bounds in bucket.bounds.items()
            ),
            start=Fraction(1),
        )

    def _contradiction(self, bucket: Bucket) -> str:
        input_ = next(each for each, bounds in bucket.bounds.items() if not self._kept(each, bounds))
        hints = [hint for hint in bucket.hints if input_ in self._named[hint]]
        if bucket.bounds[input_].why_empty():
            return f"no value keeps both {' and '.join(map(str, hints))}"
        allowed = hints[0]._replace(values=self._inputs.allowed(input_))
        return f"{' and '.join(map(str, hints))} lies outside what the hints allow, which is {allowed}"

    def _settle(self, bucket: Bucket, fate: PreferenceFate.ValueType, reason: str) -> None:
        """Give a bucket's preferences a fate. Of several buckets, the one that came furthest decides."""
        for report in map(self._reports.__getitem__, bucket.preferences):
            if not report.fate or fate < report.fate:
                report.fate, report.reason = fate, reason


def free_symbol(holder: ir.Operation, wanted: str) -> str:
    """Return a name for a copy that no symbol in a module or executable has yet."""
    table = ir.SymbolTable(holder)
    while wanted in table:
        wanted += "_"
    return wanted


def _count(values: Interval | None) -> int:
    return 0 if values is None else (values.max - values.min) // (values.multiple or 1) + 1
