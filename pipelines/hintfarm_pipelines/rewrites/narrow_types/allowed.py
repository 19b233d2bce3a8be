"""The operations that are left to IREE, by the type that they compute on.

A test runs every entry. Any other operation that has a rule here is rewritten, even on a type that the
target has. Nothing is left to IREE on a type that the target lacks, except joining two push constants
into an index.
"""


def _named(dialect: str, names: str) -> frozenset[str]:
    return frozenset(f"{dialect}.{name}" for name in names.split())


_BOOLEAN = _named("arith", "andi ori xori select extui trunci uitofp")
_INTEGER = _BOOLEAN | _named(
    "arith",
    "addi subi muli divui divsi remui shli shrui shrsi minui maxui minsi maxsi cmpi "
    "extsi sitofp fptosi fptoui index_cast index_castui bitcast",
)
_FLOAT = (
    _named("arith", "addf subf mulf divf negf cmpf select extf sitofp uitofp fptosi fptoui bitcast")
    | _named("math", "absf floor ceil fma")
    | {"vector.fma"}
)

ALLOWED = {
    "i1": _BOOLEAN,
    "i8": _INTEGER,
    "i16": _INTEGER,
    "i32": _INTEGER | _named("math", "absi ctlz ctpop") | {"arith.mului_extended"},
    "i64": _INTEGER,
    "f16": _FLOAT,
    "f32": _FLOAT
    | _named("arith", "minimumf maximumf minnumf maxnumf")
    | _named("math", "roundeven sqrt rsqrt erf exp log tanh"),
}
