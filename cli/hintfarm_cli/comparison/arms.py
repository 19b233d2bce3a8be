"""Expands a command line's repeated options into the arms of a comparison."""

import itertools
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from hintfarm._models.names import Names
from hintfarm._request import resolve_target
from hintfarm_core.comparison.plan import MAX_ARMS, named_arms
from hintfarm_core.content import digest_of
from hintfarm_core.errors import RequestError
from hintfarm_core.v1.compare_pb2 import Arm
from hintfarm_core.v1.compile_pb2 import CompileOptions

_KEYS = ("name", "target", "pipeline", "compiler-version", "hint", "prefer", "flag", "tuning-spec", "guards")
# A key and its value.
_Item = tuple[str, str]


class Axes(NamedTuple):
    """Holds the repeated options. Each combination is an arm, and the first combination is the baseline."""

    explicit: Sequence[str] = ()
    targets: Sequence[str] = ()
    pipelines: Sequence[str] = ()
    compiler_versions: Sequence[str] = ()
    hint_sets: Sequence[str] = ()
    prefer_sets: Sequence[str] = ()
    flag_sets: Sequence[str] = ()
    # An empty one stands for no spec.
    tuning_specs: Sequence[str] = ()


def expand(axes: Axes, common: CompileOptions, names: Names | None = None, fewest: int = 2) -> list[Arm]:
    """Return the arms, validated and named."""
    combinations = _combinations(axes, fewest)
    specs = {
        path: Path(path).read_bytes()
        for items in combinations
        for key, path in items
        if key == "tuning-spec" and path
    }
    arms = [_arm(items, common, specs) for items in combinations]
    for arm in arms:
        (names or Names([])).translate(arm.options)
    spec_names = {digest_of(data).sha256: path for path, data in specs.items()}
    for arm, named in zip(arms, named_arms(arms, spec_names), strict=True):
        arm.name = named.name
    return arms


def _combinations(axes: Axes, fewest: int) -> list[list[_Item]]:
    choices: list[list[list[_Item]]] = [
        [[("target", target)] for target in axes.targets],
        [[("pipeline", pipeline)] for pipeline in axes.pipelines],
        [[("compiler-version", version)] for version in axes.compiler_versions],
        [[("hint", hint) for hint in _words(text)] for text in axes.hint_sets],
        [[("prefer", each) for each in _words(text)] for text in axes.prefer_sets],
        [[("flag", flag) for flag in _words(text)] for text in axes.flag_sets],
        [[("tuning-spec", path)] for path in axes.tuning_specs],
        # Last, so that an explicit --arm overrides the other options.
        [list(_parse_arm(text)) for text in axes.explicit],
    ]
    found = list(itertools.islice(itertools.product(*filter(None, choices)), MAX_ARMS + 1))
    if len(found) < fewest:
        raise RequestError(
            "a comparison needs two arms: repeat -t, --pipeline, --compiler-version, --hint-set, "
            "--prefer-set, --flag-set, --tuning-spec or --arm; or else give two revisions"
        )
    if len(found) > MAX_ARMS:
        raise RequestError(f"every combination of repeated options is an arm, and the limit is {MAX_ARMS}")
    return [[item for items in combination for item in items] for combination in found]


def _words(text: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError as error:
        raise RequestError(f"{text!r}: {str(error).lower()}") from error


def _parse_arm(text: str) -> Iterator[_Item]:
    for word in _words(text):
        key, equals, value = word.partition("=")
        key = key.replace("_", "-")
        if not equals or key not in _KEYS or (key == "guards" and value != "off"):
            raise RequestError(
                f"arm {text!r}: {word!r} is not KEY=VALUE. Put spaces between the items; the keys are "
                f"{', '.join(_KEYS)}=off"
            )
        yield key, value


def _arm(items: Sequence[_Item], common: CompileOptions, specs: dict[str, bytes]) -> Arm:
    last = dict.fromkeys(_KEYS, "") | dict(items)
    options = CompileOptions(
        pipeline=last["pipeline"],
        compiler_version=last["compiler-version"],
        hints=[value for key, value in items if key == "hint"],
        prefer=[value for key, value in items if key == "prefer"],
        flags=[value for key, value in items if key == "flag"],
        no_guards=bool(last["guards"]),
    )
    if path := last["tuning-spec"]:
        options.tuning_spec.data = specs[path]
    arm = Arm(name=last["name"], target=resolve_target(last["target"]), options=common)
    arm.options.MergeFrom(options)
    return arm
