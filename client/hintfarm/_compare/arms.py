"""The arms that a command line stands for."""

import itertools
import shlex
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from hintfarm._compare.plan import MAX_ARMS
from hintfarm._errors import RequestError
from hintfarm.v1.blob_pb2 import Content
from hintfarm.v1.compare_pb2 import Arm
from hintfarm.v1.compile_pb2 import CompileOptions

_KEYS = ("name", "target", "pipeline", "compiler-version", "hint", "flag", "tuning-spec", "guards")


class Axes(NamedTuple):
    """Every combination of these is an arm. The first of each makes the baseline."""

    spelled: Sequence[str] = ()
    targets: Sequence[str] = ()
    pipelines: Sequence[str] = ()
    compiler_versions: Sequence[str] = ()
    hint_sets: Sequence[str] = ()
    flag_sets: Sequence[str] = ()
    # An empty one stands for no spec.
    tuning_specs: Sequence[str] = ()


def expand(axes: Axes, common: CompileOptions) -> list[Arm]:
    choices = [
        [_arm("target", target) for target in axes.targets],
        [_arm("pipeline", pipeline) for pipeline in axes.pipelines],
        [_arm("compiler-version", version) for version in axes.compiler_versions],
        [Arm(options=CompileOptions(hints=_words(text))) for text in axes.hint_sets],
        [Arm(options=CompileOptions(flags=_words(text))) for text in axes.flag_sets],
        [_arm("tuning-spec", path) for path in axes.tuning_specs],
        # Last, so that what an arm spells out replaces what the options say.
        [_merged(_spelled(text)) for text in axes.spelled],
    ]
    combinations = list(itertools.islice(itertools.product(*filter(None, choices)), MAX_ARMS + 1))
    if len(combinations) < 2:
        raise RequestError(
            "a comparison needs two arms: repeat -t, --pipeline, --compiler-version, --hint-set, --flag-set, "
            "--tuning-spec or --arm"
        )
    if len(combinations) > MAX_ARMS:
        raise RequestError(
            f"every combination of the repeated options is an arm, and the limit is {MAX_ARMS}"
        )
    return [_merged([Arm(options=common), *parts]) for parts in combinations]


def _merged(parts: Iterable[Arm]) -> Arm:
    arm = Arm()
    for part in parts:
        arm.MergeFrom(part)
    return arm


def _words(text: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError as error:
        raise RequestError(f"{text!r}: {str(error).lower()}") from error


def _spelled(text: str) -> Iterator[Arm]:
    for word in _words(text):
        key, equals, value = word.partition("=")
        key = key.replace("_", "-")
        if not equals or key not in _KEYS or (key == "guards" and value != "off"):
            raise RequestError(
                f"arm {text!r}: {word!r} is not KEY=VALUE. Put spaces between the items; the keys are "
                f"{', '.join(_KEYS)}=off"
            )
        yield _arm(key, value)


def _arm(key: str, value: str) -> Arm:
    """The part of an arm that one item sets."""
    match key:
        case "name":
            return Arm(name=value)
        case "target":
            return Arm(target=value)
        case "pipeline":
            return Arm(options=CompileOptions(pipeline=value))
        case "compiler-version":
            return Arm(options=CompileOptions(compiler_version=value))
        case "hint":
            return Arm(options=CompileOptions(hints=[value]))
        case "flag":
            return Arm(options=CompileOptions(flags=[value]))
        case "guards":
            return Arm(options=CompileOptions(no_guards=True))
        case _:
            return (
                Arm(options=CompileOptions(tuning_spec=Content(data=Path(value).read_bytes())))
                if value
                else Arm()
            )
