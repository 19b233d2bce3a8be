"""Plans a generated kernel for a Vulkan target."""

from collections.abc import Callable
from functools import partial

from iree.compiler import ir

from hintfarm_pipelines.iree import dispatches, targets
from hintfarm_pipelines.iree.attributes import no_pipeline
from hintfarm_pipelines.rewrites.fast_paths.codegen import buffers
from hintfarm_pipelines.rewrites.fast_paths.codegen.attention import attention_loops
from hintfarm_pipelines.rewrites.fast_paths.codegen.builder import Builder
from hintfarm_pipelines.rewrites.fast_paths.codegen.indices import Index, minimum
from hintfarm_pipelines.rewrites.fast_paths.codegen.nest import Nest
from hintfarm_pipelines.rewrites.fast_paths.codegen.paths import Path, Plan
from hintfarm_pipelines.rewrites.fast_paths.spirv.attention import attention_paths
from hintfarm_pipelines.rewrites.fast_paths.spirv.choices import tile_paths
from hintfarm_pipelines.rewrites.fast_paths.spirv.schedule import THREADS

# What Vulkan promises along an axis.
_MOST_WORKGROUPS = 65535


def plan(nest: Nest, target: ir.Attribute) -> Plan:
    loops = attention_loops(nest)
    paths = attention_paths(nest, loops) if loops else tile_paths(nest, targets.is_discrete_gpu(target))
    return Plan(paths, no_pipeline((THREADS, 1, 1)), buffers, _strided)


def _strided(builder: Builder, pieces: Index) -> Callable[[Path], None]:
    """Give a workgroup every `count`-th piece. Any count above 0 is right, so it can keep to the limit."""
    count = builder.value(minimum(pieces, _MOST_WORKGROUPS))
    with builder.here:
        dispatches.state_workgroup_count(count)
        first = builder.variable(dispatches.workgroup_id(), 0, _MOST_WORKGROUPS - 1)
        stride = builder.variable(dispatches.workgroup_count(), 1, _MOST_WORKGROUPS)
    return lambda path: builder.each(path.pieces, partial(path.build, builder), first, stride)
