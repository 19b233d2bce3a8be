from itertools import product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hintfarm.v1.kernel_report_pb2 import LoopAction
from hintfarm_core.ranges import Interval
from hintfarm_pipelines.iree.operations import index_by_name
from hintfarm_pipelines.rewrites.ranges.loops import find_loops, rewrite_loops
from hintfarm_pipelines.rewrites.ranges.tiles import fill_tiles
from tests.pipelines.analysis.machine import THREADS, Machine, analysed
from tests.pipelines.analysis.strategies import intervals, members

_CONSTANTS = "".join(f"%c{each} = arith.constant {each} : index\n" for each in (0, 1, 4, 8))


def loop(start, stop, step, inner="", name="i", carried="%c1"):
    """Its result depends on every trip and on their order."""
    return f"""
    %{name}_result = scf.for %{name} = {start} to {stop} step {step}
        iter_args(%{name}_sum = {carried}) -> index {{
      {inner}
      %{name}_scaled = arith.muli %{name}_sum, %c8 : index
      %{name}_next = arith.addi %{name}_scaled, %{name} : index
      memref.store %{name}, %out[%c0] : memref<1xindex>
      scf.yield %{name}_next : index
    }}
    memref.store %{name}_result, %out[%c0] : memref<1xindex>"""


def rewritten(body, a, b):
    """Rewrite a kernel, check that every thread of every launch still stores the same, and give its loops."""
    with analysed(_CONSTANTS + body, (a, b), 32) as (function, operations, analysis):
        launches = list(product(product(members(a), members(b)), range(THREADS)))
        before = [Machine(function, *launch, 32).stored for launch in launches]
        loops = find_loops(operations, analysis)
        reports = [each.report(rewritten=True) for each in loops]
        fill_tiles(operations, analysis)
        rewrite_loops(loops)
        function.verify()
        assert [Machine(function, *launch, 32).stored for launch in launches] == before
        return reports, len(index_by_name(function)["scf.for"])


@pytest.mark.parametrize(
    ("stops", "action", "trips"),
    [
        (Interval.of(0), "REMOVED", (0, 0)),
        (Interval.of(4), "INLINED", (1, 1)),
        (Interval(0, 4), "CONDITIONAL", (0, 1)),
        (Interval(4, 5), "UNROLLED", (1, 2)),
        (Interval.of(12), "UNROLLED", (3, 3)),
        (Interval(12, 16), "UNROLLED", (3, 4)),
        (Interval(3, 5), "KEPT", (0, 2)),
        (Interval(16, 17), "KEPT", (4, 5)),
    ],
)
def test_a_loop_that_starts_at_the_thread_id_is_rewritten_by_its_trips(stops, action, trips):
    (report,), left = rewritten(loop("%thread", "%a", "%c4"), stops, Interval.of(1))
    assert LoopAction.Name(report.action) == f"LOOP_ACTION_{action}"
    assert (report.starts_at, report.min_trips, report.max_trips) == ("thread_id.x", *trips)
    assert bool(left) == (action == "KEPT")


@settings(max_examples=60)
@given(st.data(), intervals(edges=[0], least=0), intervals(edges=[0], least=1))
def test_nested_loops_store_the_same_after_their_rewrite(data, a, b):
    def bounds(starts, stops):
        return [data.draw(st.sampled_from(each)) for each in (starts, stops, ["%c4", "%c8", "%b"])]

    a, b = (each & Interval(0, 20) or Interval(4, 12, 4) for each in (a, b))
    inner = "%tile = affine.min affine_map<()[s0, s1] -> (s0 - s1, 4)>()[%a, %i]"
    inner += loop(*bounds(["%thread", "%c0", "%i"], ["%tile", "%b", "%a"]), name="j", carried="%i_sum")
    reports, left = rewritten(loop(*bounds(["%c0", "%thread"], ["%a", "%b"]), inner), a, b)
    assert left == sum(report.action == LoopAction.Value("LOOP_ACTION_KEPT") for report in reports)


def test_a_loop_inside_a_full_tile_runs_exactly_once():
    inner = "%tile = affine.min affine_map<()[s0, s1] -> (s0 - s1, 4)>()[%a, %i]"
    body = loop("%c0", "%a", "%c4", inner + loop("%thread", "%tile", "%c4", name="j"))
    for multiple, fewest in ((4, 1), (2, 0)):
        (report, _), _ = rewritten(body, Interval(4, 24, multiple), Interval.of(1))
        assert (report.min_trips, report.max_trips) == (fewest, 1)
