"""Whole models: cold, edited, for several targets, and asked for by many at once."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import hintfarm
from benchmarks.speed.bench import Bench, arguments
from benchmarks.speed.rounds import Row, best, interleave, timed
from tests.support.farm import Farm

ROUNDS = 3
AMD_TARGETS = ("gfx90a", "gfx942", "gfx1100", "gfx1201")
SERVERS = 64


def rows(bench: Bench) -> Iterator[Row]:
    minilm, resnet = (bench.corpus / "models" / f"{name}.mlir" for name in ("minilm-l6", "resnet50"))
    yield from _minilm(bench, minilm)
    yield from _resnet(bench, resnet)
    sides = bench.by_hand(lambda _: [arguments(minilm, target) for target in AMD_TARGETS])
    samples = interleave(ROUNDS, sides | {"farm": lambda _: bench.cold(minilm, *AMD_TARGETS)})
    work = "minilm-l6 for four AMD targets, cold"
    yield Row(work, samples["farm"], best(samples, "native"), at_most=1, wrapper=samples["wrapper"])


def _minilm(bench: Bench, model: Path) -> Iterator[Row]:
    with ExitStack() as stack, ThreadPoolExecutor(SERVERS) as pool:
        clients = [stack.enter_context(hintfarm.Client(bench.farm.address)) for _ in range(SERVERS)]

        def crowd(_: int) -> float:
            bench.client.purge(everything=True)
            return timed(
                lambda: list(pool.map(lambda each: each.compile(model, ["gfx942"])[0].module, clients))
            )

        sides = bench.by_hand(lambda _: [arguments(model, "gfx942")])
        samples = interleave(ROUNDS, sides | {"farm": lambda _: bench.cold(model, "gfx942"), "crowd": crowd})
    yield Row("minilm-l6, cold", samples["farm"], best(samples, "native"), 1.25, wrapper=samples["wrapper"])
    yield Row(f"{SERVERS} servers ask for a cold minilm-l6, to one", samples["crowd"], samples["farm"], 1.3)


def _resnet(bench: Bench, model: Path) -> Iterator[Row]:
    def after_an_edit(round_: int) -> float:
        # Each round turns another ReLU into a sigmoid.
        pieces = model.read_text().split('"onnx.Relu"')
        place = 5 + 16 * round_
        edited = '"onnx.Sigmoid"'.join('"onnx.Relu"'.join(part) for part in (pieces[:place], pieces[place:]))
        bench.compile(model, "gfx942")
        return timed(bench.compile, edited, "gfx942")

    (folder := bench.folder / "one-slot").mkdir()
    with Farm(folder, slots=1) as farm, hintfarm.Client(farm.address) as client:
        one_slot = Bench(bench.corpus, folder, farm, client, 1, bench.every)
        sides = bench.by_hand(lambda _: [arguments(model, "gfx942")])
        sides |= {"farm": lambda _: bench.cold(model, "gfx942"), "edited": after_an_edit}
        samples = interleave(ROUNDS, sides | {"one slot": lambda _: one_slot.cold(model, "gfx942")})
    native, wrapper = best(samples, "native"), samples["wrapper"]
    yield Row("resnet50, cold", samples["farm"], native, at_most=1.25, wrapper=wrapper)
    work = "resnet50 after one op is edited, times faster"
    yield Row(work, samples["edited"], native, at_least=2.5, wrapper=wrapper, as_speed=True)
    work = f"resnet50, cold, on {bench.cores} slots, times faster than on one"
    yield Row(work, samples["farm"], samples["one slot"], at_least=1.6, as_speed=True)
