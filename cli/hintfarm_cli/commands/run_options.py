"""Defines the options of the commands that run a module."""

import importlib.util
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import click

from hintfarm._models.model import ImportedModel
from hintfarm._models.names import Names
from hintfarm_core.errors import RequestError
from hintfarm_core.hints import parse_hint
from hintfarm_runtime.settings import RunSettings

NAMES = ("run_at", "parameters", "device", "rounds", "tolerance")
_OPTIONS = (
    click.option(
        "--run-at", multiple=True, metavar="HINT", help="The size to run at, such as dim1=128. Repeatable."
    ),
    click.option(
        "--parameters", multiple=True, metavar="[SCOPE=]FILE", help="Weights to run with. Repeatable."
    ),
    click.option("--device", metavar="NAME", help="Part of the name of the device to run on, or `emulator`."),
    click.option("--tolerance", type=click.FloatRange(0, 1), help="The relative error that a check allows."),
)


def device_options(function: Callable[..., Any]) -> Callable[..., Any]:
    for option in reversed(_OPTIONS):
        function = option(function)
    return function


def missing_runtime() -> str:
    """Say why no module can be run here, if that is so."""
    if importlib.util.find_spec("iree") and importlib.util.find_spec("iree.runtime"):
        return ""
    return "to run a module needs iree-base-runtime, which the `run` extra installs: hintfarm[run]"


def take_settings(
    given: dict[str, Any], models: Iterable[ImportedModel], *, check_runtime: bool = True
) -> RunSettings:
    """Remove these options from a command's values, and return the settings that they stand for."""
    if check_runtime and (cause := missing_runtime()):
        raise RequestError(cause)
    at, parameters, *others = (given.pop(name, None) for name in NAMES)
    chosen = {name: value for name, value in zip(NAMES[2:], others, strict=True) if value is not None}
    at = Names(each.function for each in models).hints(at)
    return RunSettings(at=list(map(parse_hint, at)), parameters=list(map(_scoped, parameters)), **chosen)


def _scoped(text: str) -> tuple[str, Path]:
    scope, path = text.split("=", 1) if "=" in text and not Path(text).exists() else ("", text)
    Path(path).open("rb").close()
    return scope, Path(path)
