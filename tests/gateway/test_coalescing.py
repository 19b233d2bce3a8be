import asyncio

import pytest

from hintfarm_gateway.coalescing import Coalescer


async def overlapping(keys, first_fails=False, leaving=()):
    """Give each call's answer or exception, and how often the work was done."""
    coalescer, gate, runs = Coalescer(), asyncio.Event(), []

    async def work():
        runs.append(number := len(runs))
        await gate.wait()
        if first_fails and number == 0:
            raise LookupError
        return b"answer %d" % number

    calls = [asyncio.create_task(coalescer.run(key, work)) for key in keys]
    await asyncio.sleep(0)
    for index in leaving:
        calls[index].cancel()
    gate.set()
    answers = await asyncio.gather(*calls, return_exceptions=True)
    return [each if isinstance(each, bytes) else type(each) for each in answers], len(runs)


def test_equal_calls_share_one_answer_and_others_do_not():
    assert asyncio.run(overlapping("a" * 64 + "b")) == ([b"answer 0"] * 64 + [b"answer 1"], 2)


def test_a_refusal_is_not_shared():
    assert asyncio.run(overlapping("aa", first_fails=True)) == ([LookupError, b"answer 1"], 2)


@pytest.mark.parametrize(
    ("leaving", "answers"),
    [(0, [asyncio.CancelledError, b"answer 1"]), (1, [b"answer 0", asyncio.CancelledError])],
)
def test_a_call_that_leaves_takes_no_other_with_it(leaving, answers):
    assert asyncio.run(overlapping("aa", leaving=[leaving]))[0] == answers
