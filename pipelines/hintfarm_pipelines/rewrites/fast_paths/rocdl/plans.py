"""Plans a generated kernel for an AMD target."""

from collections.abc import Callable

from iree.compiler import ir

from hintfarm_pipelines.iree import dispatches
from hintfarm_pipelines.iree.matrix_instructions import only_lower_calls
from hintfarm_pipelines.iree.targets import limits
from hintfarm_pipelines.rewrites.fast_paths.codegen.attention import attention_loops
from hintfarm_pipelines.rewrites.fast_paths.codegen.builder import Builder
from hintfarm_pipelines.rewrites.fast_paths.codegen.indices import Index
from hintfarm_pipelines.rewrites.fast_paths.codegen.nest import Nest
from hintfarm_pipelines.rewrites.fast_paths.codegen.paths import Path, Plan
from hintfarm_pipelines.rewrites.fast_paths.rocdl import choices
from hintfarm_pipelines.rewrites.fast_paths.rocdl.attention import Heads
from hintfarm_pipelines.rewrites.fast_paths.rocdl.contraction import find_contraction
from hintfarm_pipelines.rewrites.fast_paths.rocdl.elementwise import elementwise_path
from hintfarm_pipelines.rewrites.fast_paths.rocdl.memory import Bindings
from hintfarm_pipelines.rewrites.fast_paths.rocdl.multipliers import Multiplier
from hintfarm_pipelines.rewrites.fast_paths.rocdl.workgroup import Workgroup

# Four subgroups on CDNA, one for each SIMD of a compute unit, and eight on RDNA.
_THREADS = 256
_ATTENTION_SUBGROUPS = 4
_MOST_WORKGROUPS = 2**31 - 1


def plan(nest: Nest, target: ir.Attribute) -> Plan:
    group = Workgroup(_THREADS, min(limits(target).subgroup_size_choices))
    if loops := attention_loops(nest):
        group = group._replace(threads=_ATTENTION_SUBGROUPS * group.lanes)
        heads, f32 = Heads.of(nest, loops), ir.F32Type.get()
        multiplier = Multiplier.on_matrix_cores(group, target, heads.element) or Multiplier(group, f32, f32)
        paths = choices.attention_paths(heads, multiplier)
    elif contraction := find_contraction(nest, group, target):
        paths = choices.contraction_paths(contraction)
    elif nest.reductions:
        paths = choices.reduction_paths(nest, group)
    else:
        paths = [elementwise_path(nest, group)]
    return Plan(paths, only_lower_calls((group.threads, 1, 1), group.lanes), Bindings(), _one_piece_each)


def _one_piece_each(builder: Builder, pieces: Index) -> Callable[[Path], None]:
    """Launch a workgroup for each piece. Out of a loop over pieces, LLVM would hoist enough to spill."""
    count = builder.value(pieces)
    with builder.here:
        dispatches.state_workgroup_count(count)
        piece = builder.variable(dispatches.workgroup_id(), 0, _MOST_WORKGROUPS - 1)

    def build(path: Path) -> None:
        with builder.when([(piece, path.pieces)]):
            path.build(builder, piece)

    return build
