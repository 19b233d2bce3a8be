"""Reads the rules of a transform-dialect tuning spec, and makes copies that trace or leave out rules.

A rule is a matcher of a `transform.foreach_match`, with its action. An entry point that has no
`foreach_match` is one rule.
"""

from collections.abc import Collection, Iterator

from iree.compiler import ir

from hintfarm_pipelines.iree.driver import Driver
from hintfarm_pipelines.iree.locations import SPEC_NAME, spec_line
from hintfarm_pipelines.iree.operations import children, descendants, outline, symbol
from hintfarm_pipelines.iree.screening import screen

_SEQUENCE, _FOREACH = "transform.named_sequence", "transform.foreach_match"
_ENTRY = "iree_codegen.tuning_spec_entrypoint"
_MARK = "hintfarm_rule_"


class TuningSpec:
    def __init__(self, driver: Driver, text: bytes) -> None:
        self._driver = driver
        self._module = driver.parse(text, SPEC_NAME)
        screen(self._module, outline(self._module), SPEC_NAME)
        sequences = _sequences(self._module)
        self.entries = [name for name, each in sequences.items() if _ENTRY in each.attributes]
        self._scripts = [name for name in self.entries if not descendants(sequences[name], {_FOREACH})]
        pairs = [pair for each in descendants(self._module, {_FOREACH}) for pair in _pairs(each)]
        # The line of each rule, or 0 where that is not known.
        self.rules = {
            name: spec_line(sequences[name].location) if name in sequences else 0
            for name in (*self._scripts, *(each for each, _ in pairs))
        }
        # All that it does, it does through actions that `traced` can mark.
        self.is_plain = all(
            each.name in (_SEQUENCE, _FOREACH, "transform.yield")
            for name in self.entries
            for each in descendants(sequences[name])
        ) and all(action in sequences and _handle(sequences[action]) for _, action in pairs)

    def traced(self) -> bytes:
        """Return a copy in which each rule marks the functions that it applies to. See `take_marks`."""
        module = self._module.clone(ip=False).operation
        sequences, places = _sequences(module), {name: place for place, name in enumerate(self.rules)}
        with module.context, ir.Location.unknown():
            for name in self._scripts:
                for annotation in descendants(sequences[name], {"transform.annotate"}):
                    _mark(annotation.operands[0], places[name], ir.InsertionPoint(annotation))
            for number, foreach in enumerate(descendants(module, {_FOREACH})):
                pairs = _pairs(foreach)
                for place, (matcher, action) in enumerate(pairs):
                    if action in sequences and _handle(sequences[action]):
                        # Rules share actions, so each gets a copy.
                        copy = sequences[action].clone(ip=ir.InsertionPoint(sequences[action])).operation
                        pairs[place] = matcher, f"{_MARK}{number}_{place}"
                        copy.attributes["sym_name"] = ir.StringAttr.get(pairs[place][1])
                        start = ir.InsertionPoint.at_block_begin(copy.regions[0].blocks[0])
                        _mark(_handle(copy)[0], places[matcher], start)
                _set_pairs(foreach, pairs)
        return _text(module)

    def take_marks(self, code: ir.Operation) -> dict[str, list[str]]:
        """Remove the marks from a kernel's inner module, and return the functions of each rule."""
        names, functions = list(self.rules), list(children(code, "func.func"))
        found: dict[str, list[str]] = {}
        for operation in (code, *functions):
            for mark in [each for each in operation.attributes if each.startswith(_MARK)]:
                del operation.attributes[mark]
                marked = functions if operation is code else [operation]
                found.setdefault(names[int(mark.removeprefix(_MARK))], []).extend(map(symbol, marked))
        return found

    def only(self, rules: Collection[str]) -> ir.Operation:
        """Return a copy that has these rules, and what they refer to."""
        module = self._module.clone(ip=False).operation
        with module.context:
            for name, sequence in _sequences(module).items():
                is_used = name in rules
                for foreach in descendants(sequence, {_FOREACH}):
                    pairs = _pairs(foreach)
                    kept = [each for each in pairs if each[0] in rules]
                    # The operation cannot be empty, and a rule that does not match does no harm.
                    _set_pairs(foreach, kept or pairs[:1])
                    is_used |= bool(kept)
                if not (is_used and name in self.entries):
                    sequence.attributes["sym_visibility"] = ir.StringAttr.get("private")
        self._driver.run_passes(module, "symbol-dce")
        return module

    def text_of(self, rules: Collection[str]) -> bytes:
        return _text(self.only(rules))


def _text(module: ir.Operation) -> bytes:
    """Print a spec without its name and locations, which an edit to another rule would move."""
    module.attributes["sym_name"] = ir.StringAttr.get("spec", module.context)
    return bytes(module.get_asm(binary=True, assume_verified=True))


def _sequences(module: ir.Operation) -> dict[str, ir.Operation]:
    return {symbol(each): each for each in children(module, _SEQUENCE) if each.regions[0].blocks}


def _pairs(foreach: ir.Operation) -> list[tuple[str, str]]:
    matchers, actions = (_names(foreach.attributes[role]) for role in ("matchers", "actions"))
    return list(zip(matchers, actions, strict=True))


def _names(references: ir.ArrayAttr) -> Iterator[str]:
    return ("::".join(ir.SymbolRefAttr(each).value) for each in references)


def _set_pairs(foreach: ir.Operation, pairs: list[tuple[str, str]]) -> None:
    for role, names in zip(("matchers", "actions"), zip(*pairs, strict=True), strict=True):
        foreach.attributes[role] = ir.ArrayAttr.get(
            [ir.SymbolRefAttr.get(each.split("::")) for each in names]
        )


def _handle(sequence: ir.Operation) -> list[ir.Value]:
    """Return the first argument that stands for operations, if there is one."""
    arguments = sequence.regions[0].blocks[0].arguments
    return [each for each in arguments if str(each.type).startswith(("!transform.any_op", "!transform.op<"))][
        :1
    ]


def _mark(handle: ir.Value, rule: int, place: ir.InsertionPoint) -> None:
    """Mark the function and not the operation, which the action may replace."""
    parent = ir.Operation.create(
        "transform.get_parent_op",
        [ir.Type.parse("!transform.any_op")],
        [handle],
        dict.fromkeys(("isolated_from_above", "deduplicate"), ir.UnitAttr.get()),
        ip=place,
    )
    name = {"name": ir.StringAttr.get(f"{_MARK}{rule}")}
    ir.Operation.create("transform.annotate", [], [parent.result], name, ip=place)
