"""Print the public surface of whichever hintfarm is importable, as JSON in which only additions add keys."""

import ast
import inspect
import json
import pickle
import pkgutil
import re
import typing
from importlib import import_module
from pathlib import Path

import click
from google.protobuf.message import Message

import hintfarm
import hintfarm.v1

PROTOCOLS = ("call", "enter", "exit", "aenter", "aexit", "iter", "aiter", "len", "getitem", "init")


def signature(function):
    parameters = inspect.signature(function).parameters.values()
    described = {}
    for position, each in enumerate(parameters):
        positional = each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)
        described[each.name] = {"kind": each.kind.name, "position": position if positional else None}
        if each.default is not each.empty:
            described[each.name]["default"] = repr(each.default)
        if each.kind == each.VAR_KEYWORD:
            # `**options: Unpack[Options]` names its keywords.
            for options in typing.get_args(each.annotation):
                described[each.name]["keywords"] = dict.fromkeys(getattr(options, "__annotations__", ()))
    return {
        "parameters": described,
        "required": [
            each.name
            for each in parameters
            if each.default is each.empty and each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
        ],
        "async": inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function),
    }


def instance_attributes(kind):
    """Find the attributes that the constructors assign."""
    constructors = [vars(base).get("__init__") for base in kind.__mro__]
    written = [
        each for each in constructors if inspect.isfunction(each) and each.__code__.co_filename[0] != "<"
    ]
    return [
        name
        for each in written
        for name in re.findall(r"self\.([a-z]\w*)\b[^=\n(]*= ", inspect.getsource(each))
    ]


def describe(value):
    if inspect.isfunction(value):
        return signature(value)
    if not inspect.isclass(value):
        return "attribute"
    fields = [*getattr(value, "__dataclass_fields__", ()), *instance_attributes(value)]
    names = [name for name in (*dir(value), *fields) if name[0] != "_" or name.strip("_") in PROTOCOLS]
    members = {name: getattr(value, name, None) for name in names}
    return {
        "bases": dict.fromkeys(base.__name__ for base in value.__mro__ if base.__name__[0] != "_"),
        "members": {
            name: signature(x) if inspect.isfunction(x) else "attribute" for name, x in members.items()
        },
        "tuple": getattr(value, "_fields", None),
    }


def stub_names(module):
    """Describe each name of a generated module. `buf breaking` covers the fields."""
    names = {}
    for name, value in vars(module).items():
        if name[0] == "_" or inspect.ismodule(value) or name.startswith("GRPC_"):
            continue
        if inspect.isclass(value) and issubclass(value, Message):
            assert pickle.loads(pickle.dumps(value())) == value()
            names[name] = value.DESCRIPTOR.full_name
        elif inspect.isclass(value):
            names[name] = describe(value)
        else:
            names[name] = value if isinstance(value, int) else type(value).__name__
    return names


def parameter(each):
    info = each.to_info_dict()
    kind = info["type"]
    described = {key: info.get(key) for key in ("required", "nargs", "multiple", "is_flag", "envvar")}
    described |= {"default": repr(info["default"]), "choices": dict.fromkeys(kind.get("choices", ()))}
    return described | {bound: kind.get(bound) for bound in ("min", "max")}


def command(group, context):
    options = [each for each in group.get_params(context) if isinstance(each, click.Option)]
    arguments = [each for each in group.params if isinstance(each, click.Argument)]
    names = group.list_commands(context) if isinstance(group, click.Group) else []
    children = {name: group.get_command(context, name) for name in names}
    return {
        "options": {flag: parameter(each) for each in options for flag in (*each.opts, *each.secondary_opts)},
        "arguments": {position: parameter(each) for position, each in enumerate(arguments)},
        "required": sorted(each.opts[-1] for each in options if each.required),
        "required arguments": sum(each.required for each in arguments),
        "commands": {name: command(each, click.Context(each, context)) for name, each in children.items()},
    }


def variables(*packages):
    """Find the environment variables that the code names, which are not all options."""
    files = [path for package in packages for path in Path(package.__file__).parent.rglob("*.py")]
    texts = [path.read_text("utf-8") for path in files]
    nodes = [node for text in texts if "HINTFARM_" in text for node in ast.walk(ast.parse(text))]
    strings = {node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)}
    return dict.fromkeys(each for each in strings if re.fullmatch(r"HINTFARM_[A-Z_]+", each))


# `python -m hintfarm` imports its `main` from the module that has the click group.
[cli_name] = re.findall(
    r"from (\S+) import main", Path(hintfarm.__file__).with_name("__main__.py").read_text()
)
cli = import_module(cli_name)
[root] = [value for value in vars(cli).values() if isinstance(value, click.Group)]
stubs = [each.name for each in pkgutil.iter_modules(hintfarm.v1.__path__)]
surface = {
    "python": {name: describe(getattr(hintfarm, name)) for name in hintfarm.__all__},
    "stubs": {name: stub_names(import_module(f"hintfarm.v1.{name}")) for name in stubs},
    "cli": command(root, click.Context(root, **root.context_settings)),
    "variables": variables(hintfarm, import_module(cli_name.partition(".")[0])),
}
print(json.dumps(surface))
