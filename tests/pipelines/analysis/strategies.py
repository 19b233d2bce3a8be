"""Small sets of integers, around zero and at the edges of 32 and 64 bits."""

from hypothesis import strategies as st

from hintfarm_core.ranges import Interval

EDGES = (0, 2**31, 2**32, -(2**31), 2**63)


def members(interval):
    return range(interval.min, interval.max + 1, interval.multiple or 1)


@st.composite
def intervals(draw, edges=EDGES, least=None):
    multiple = draw(st.sampled_from([1, 1, 2, 3, 4, 6, 32]))
    first = draw(st.sampled_from(edges)) // multiple + draw(st.integers(-4, 4))
    if least is not None:
        first = max(first, -(-least // multiple))
    return Interval.between(first * multiple, (first + draw(st.integers(0, 5))) * multiple, multiple)
