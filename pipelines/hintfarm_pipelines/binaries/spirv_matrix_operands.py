"""Multiplies f16 cooperative matrices as they are, where IREE first widens them to the f32 of their sum.

No GPU has a product of f32 cooperative matrices, so Vulkan forbids the module. Widening is exact, so the
result is the same.
"""

from hintfarm_pipelines.binaries import spirv

_TYPE_COOPERATIVE_MATRIX, _FLOAT_CONVERT = 4456, 115
_FACTORS = (3, 4)


def multiply_narrow_matrices(module: spirv.Module) -> bool:
    """Return whether the module has changed."""
    widths = {each[1]: each[2] for each in module.declared(spirv.TYPE_FLOAT)}
    singles = {each[1] for each in module.declared(_TYPE_COOPERATIVE_MATRIX) if widths.get(each[2]) == 32}
    widened = {each[2]: each for each in module.code if each[0] == _FLOAT_CONVERT and each[1] in singles}
    bypassed = set()
    for product in (each for each in module.code if each[0] == spirv.COOPERATIVE_MUL_ADD):
        if all(product[place] in widened for place in _FACTORS):
            for place in _FACTORS:
                bypassed.add(product[place])
                product[place] = widened[product[place]][3]
    # Only a product can use a factor's type, and Vulkan forbids even to declare it.
    types = {widened[each][1] for each in bypassed}
    module.code = [each for each in module.code if each[0] != _FLOAT_CONVERT or each[2] not in bypassed]
    module.declarations = [
        each for each in module.declarations if each[0] != _TYPE_COOPERATIVE_MATRIX or each[1] not in types
    ]
    return bool(bypassed)
