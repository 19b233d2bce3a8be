"""Turns a seed into a program. Consecutive seeds go through every kind of program, and every operation."""

from tests.differential import linalg, movement
from tests.differential.bounds import BF16, F16, F32, FLOATS, I1, I4, I8, I16, I32, I64, INDEX
from tests.differential.graph import (
    applied,
    apply,
    constant,
    convert,
    element,
    extract,
    loop,
    outer,
    position,
    static,
    tile_size,
)
from tests.differential.linalg import filled, mapped, maps, reduced
from tests.differential.operations import OPERATIONS
from tests.differential.program import Program, normal, small

_STORED = (I1, I8, I16, I32, I64, *FLOATS)
_OPERATIONS_IN_A_PROGRAM = 3
_PRODUCTS = [(F32, F32)] * 4 + [
    (F16, F32),
    (F16, F16),
    (BF16, F32),
    (BF16, BF16),
    (I8, I32),
    (I8, I8),
    (I16, I32),
]
_PRODUCTS += [(I32, I32), (I32, I64)]


def generate(seed):
    program = Program(seed)
    program.kind = _KINDS[seed % len(_KINDS)].__name__.strip("_")
    program.results = _KINDS[seed % len(_KINDS)](program)
    return program


def _some(program, axes):
    """Choose an operand's axes: mostly all of them, and else transposed or broadcast."""
    return axes if program.chance(0.7) else program.random.sample(axes, program.random.randint(0, len(axes)))


def _operand(program, axes, kind):
    if kind == INDEX:
        return (
            position(program.pick(*axes))
            if program.chance(0.3)
            else convert(_operand(program, axes, I16), INDEX, False)
        )
    if kind == I4:
        return convert(_operand(program, axes, I8), I4)
    return element(program.tensor(kind, _some(program, axes)))


def _stored(scalar):
    return convert(scalar, {I4: I8, INDEX: I32}.get(scalar.kind, scalar.kind))


def _defined(operation, operands):
    """Apply an operation, with its last operand changed where the result would be undefined."""
    name, last = operation.name.partition(".")[2], operands[-1]
    if name.endswith(("divsi", "remsi", "divui", "remui")):
        is_zero_or_minus_one = apply("cmpi ule", apply("addi", last, 1), 1)
        last = apply("select", is_zero_or_minus_one, constant(1, last.kind), last)
    elif name in ("shli", "shrsi", "shrui", "ipowi"):
        last = apply("andi", last, min(last.kind.bits, 16 if last.kind == INDEX else 64) - 1)
    elif name == "fpowi":
        last = apply("subi", apply("andi", last, 7), 3)
    return applied(operation, *operands[:-1], last)


def _elementwise(program):
    axes = [program.axis(most) for most in program.pick((260,), (33, 70), (5, 9, 33))]
    program.tensor(I8, axes)
    number = program.seed // len(_KINDS) * _KINDS.count(_elementwise) + program.seed % len(_KINDS)
    scalars = []
    for place in range(_OPERATIONS_IN_A_PROGRAM):
        # A large prime step spreads each program's operations over the types.
        operation = OPERATIONS[(number * _OPERATIONS_IN_A_PROGRAM + place) * 331 % len(OPERATIONS)]
        operands = [_operand(program, axes, each) for each in operation.operands]
        if program.chance(0.3) and operands[0].kind != INDEX:
            first = operands[0]
            operands[0] = apply(
                "mulf" if first.kind.is_float else "muli", first, _operand(program, axes, first.kind)
            )
        scalars.append(_stored(_defined(operation, operands)))
    return maps(axes, scalars)


def _consumed(program, tensor):
    """Often add an operation that IREE fuses with a tensor's producer."""
    if program.chance(0.4):
        return tensor
    other = element(program.tensor(tensor.kind, _some(program, list(tensor.axes)), small))
    total = apply("addf" if tensor.kind.is_float else "addi", element(tensor), other)
    axes = program.random.sample(tensor.axes, len(tensor.axes)) if program.chance(0.2) else tensor.axes
    return mapped(
        axes, convert(total, program.pick(*FLOATS)) if program.chance(0.2) and tensor.kind != I1 else total
    )


def _reduction(program):
    kind = program.pick(*_STORED, F32, F32)
    axes = [program.axis(most) for most in program.pick((260,), (17, 260), (260, 17), (5, 17, 33))]
    kept = program.random.sample(axes, program.random.randrange(len(axes)))
    kept = sorted(kept, key=axes.index) if program.chance(0.8) else kept
    combiner = program.pick(*(each for each in linalg.COMBINERS if each.endswith("f") == kind.is_float))
    draw = program.pick(small, normal) if kind.is_float else None
    source = program.tensor(kind, axes, draw)
    start = program.tensor(kind, kept, draw) if program.chance(0.3) else None
    result = reduced(axes, kept, element(source), combiner, start)
    if program.chance(0.3):
        return [
            mapped(axes, apply("subf" if kind.is_float else "subi", element(source), element(result))),
            result,
        ]
    return [_consumed(program, result), *[start] * bool(start)]


def _contraction(program):
    kind, total = program.pick(*_PRODUCTS)
    batch = [program.axis(3)] * program.chance(0.3)
    m, n, k = (program.axis(program.pick(17, 70, 70, 260)) for _ in "mnk")
    rows, columns = program.pick(*[([m], [n])] * 5, ([], [n]), ([m], []), ([program.axis(3), m], [n]))
    is_plain, draw = program.chance(0.5), program.pick(small, normal) if kind.is_float else None

    def operand(axes):
        return program.tensor(kind, [*batch, *(axes if is_plain else program.pick(axes, axes[::-1]))], draw)

    a, b, axes = operand([*rows, k]), operand([k, *columns]), [*batch, *rows, *columns]
    start = program.tensor(total, axes, small) if program.chance(0.3) else filled(axes, 0, total)
    is_named = is_plain and len(rows) == len(columns) == 1
    name = ("linalg.batch_matmul" if batch else "linalg.matmul") if is_named else None
    return [
        _consumed(program, linalg.contraction([*axes, k], a, b, start, is_named or program.chance(0.7), name))
    ]


def _convolution(program):
    (kind, total), name = program.pick(*_PRODUCTS[:9]), program.pick(*linalg.CONVOLUTIONS)
    stride, dilation = program.pick(1, 1, 2), program.pick(1, 1, 2)
    axes = {"n": program.axis(3), "c": program.axis(17, dynamic=0.2), "f": program.axis(40, dynamic=0.2)}
    axes |= dict.fromkeys("p", static(program.pick(1, 3))) | dict.fromkeys("q", static(program.pick(1, 2, 3)))
    results = {}
    for letter, window in ("hp", "wq"):
        reach = (axes[window].static - 1) * dilation
        axes[letter] = program.axis(17, reach + 1, dynamic=0.3)
        starts = movement.derived("subi", axes[letter], reach)
        results[letter] = movement.derived("ceildivui", starts, stride)
    source, window, result = linalg.CONVOLUTIONS[name]
    image, weights = (
        program.tensor(kind, [axes[each] for each in letters], small) for letters in (source, window)
    )
    start = filled([(axes | results)[each] for each in result], 0, total)
    return [linalg.convolution(name, image, weights, start, stride, dilation)]


def _softmax(program):
    axes = [program.axis(most) for most in program.pick((260,), (9, 260), (3, 9, 70))]
    source = program.tensor(program.pick(F32, F32, F16, BF16), axes, normal)
    if program.chance(0.25):
        return linalg.place_of_maximum(source)
    return [linalg.softmax(source, program.pick(axes[-1], *axes), program.chance(0.5))]


def _attention(program):
    kind, heads = program.pick(F32, F32, F16, BF16), program.axis(3, dynamic=0.3)
    group = [program.axis(4, dynamic=0.1)] * program.chance(0.3)
    rows, keys = program.axis(70, dynamic=0.8), program.axis(130, dynamic=0.8)
    depth, width = (program.axis(program.pick(17, 96), 1, dynamic=0.1) for _ in "dw")
    query = program.tensor(kind, [heads, *group, rows, depth], normal)
    key, value = (program.tensor(kind, [heads, keys, each], normal) for each in (depth, width))
    mask_axes = [*[heads] * program.chance(0.5), rows, keys]
    mask = program.pick(
        lambda: None, lambda: program.tensor(I1, mask_axes), lambda: program.tensor(kind, mask_axes, small)
    )
    return [_consumed(program, linalg.attention(query, key, value, 0.25, mask()))]


def _slices(program):
    kind = program.pick(*_STORED)
    axes = [program.axis(most) for most in program.pick((130,), (17, 33), (5, 9, 17))]
    source, derived = program.tensor(kind, axes, small if kind.is_float else None), movement.derived
    if program.chance(0.4):
        source = _consumed(program, source)
        axes, kind = list(source.axes), source.kind
    how = program.pick("slice", "insert", "pad", "join", "collapse")
    if how == "pad":
        before, after = ([program.pick(0, 0, 1, 3) for _ in axes] for _ in "ab")
        return [movement.padded(source, before, after, 1)]
    if how == "join":
        place = program.random.randrange(len(axes))
        other = program.tensor(kind, [*axes[:place], program.axis(17), *axes[place + 1 :]], small)
        return [movement.joined([source, other], place)]
    if how == "collapse" and len(axes) > 1:
        return [_consumed_whole(movement.collapsed(source))]
    # An eighth to the middle, at steps of 1 or 2, stays inside for every size.
    steps = [program.pick(1, 1, 2) for _ in axes]
    offsets = [program.pick(static(0), derived("divui", each, 8)) for each in axes]
    sizes = [
        derived("divui", each, 3) if each.static is None or each.static > 2 else static(1) for each in axes
    ]
    part = movement.sliced(source, offsets, sizes, steps)
    if how == "insert":
        return [
            movement.inserted(_consumed_whole(part), source, [static(0)] * len(axes), steps[::-1]),
            source,
        ]
    return [program.pick(part, _consumed_whole(part))]


def _consumed_whole(tensor):
    return mapped(tensor.axes, apply("addf" if tensor.kind.is_float else "xori", element(tensor), 1))


def _gathers(program):
    kind, rows, width = program.pick(*_STORED), program.axis(40, 1), program.axis(33)
    table = program.tensor(kind, [rows, width], small if kind.is_float else None)
    how = program.pick("extract", "gather", "replace", "add")
    count = rows.twin() if how == "replace" else program.axis(33)

    def draw(rng, shape, frame):
        size = frame.number(rows.size)
        return rng.permutation(size) if how == "replace" else rng.integers(0, size, shape)

    indices = program.tensor(program.pick(I32, I64), [count], draw)
    if how == "extract":
        return [mapped([count, width], extract(table, convert(element(indices), INDEX), position(width)))]
    if how == "gather":
        return [_consumed(program, movement.gathered(table, indices))]
    updates = program.tensor(kind, [count, width], small if kind.is_float else None)
    return [movement.scattered(updates, indices, table, how == "add"), table]


def _ranges(program):
    """Compute with sizes, positions and a hinted scalar, so that a false fact changes the result."""
    axes = [program.axis(most, dynamic=0.9) for most in program.pick((260,), (17, 70))]
    source, kind = program.tensor(I32, axes, small), program.pick(I32, I32, I64, INDEX)
    given = program.scalar(kind, program.pick(40, 300, 2**31 - 1, 2**32 - 1 if kind != INDEX else 2**16))
    size, at, count = axes[-1].size, position(axes[-1]), program.scalar(INDEX, 20)
    number = convert(given, program.pick(I32, I16, I8, I64) if kind != INDEX else I32, program.chance(0.5))
    bound = constant(program.pick(0, 1, 16, 64, 127, 255, 2**31), number.kind)
    step = constant(program.pick(1, 2, 3, 8))
    scalars = [
        apply(f"cmpi {program.pick('slt', 'ult', 'sge', 'ule', 'eq')}", number, bound),
        apply(program.pick("remui", "remsi", "divsi", "divui"), number, program.pick(2, 3, 4, 16)),
        apply(
            "addi", apply("remui", size, program.pick(2, 3, 8, 32)), apply("divui", at, program.pick(4, 64))
        ),
        tile_size(program.pick(4, 16, 64), size, at),
        loop(
            constant(0),
            count,
            step,
            element(source),
            lambda i, old: apply("addi", apply("muli", old, 3), convert(i, I32)),
        ),
        loop(
            apply("remui", at, 4),
            outer(apply("minui", size, 9)),
            step,
            constant(0, I32),
            lambda _, old: apply("addi", old, 1),
        ),
    ]
    return maps(axes, [_stored(each) for each in program.random.sample(scalars, 3)])


_KINDS = [
    *[_elementwise] * 4,
    *(_reduction, _reduction, _contraction, _contraction, _slices, _slices, _ranges, _ranges),
    *(_gathers, _softmax, _convolution, _attention),
]
