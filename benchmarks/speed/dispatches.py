"""One cold dispatch through the client, under `stock` so that both sides build the same kernel."""

import statistics
import subprocess
from collections.abc import Iterator
from pathlib import Path

from benchmarks import gemms
from benchmarks.speed.bench import EXAMPLES, NATIVE, Bench, arguments
from benchmarks.speed.rounds import Row, best, interleave

ROUNDS = 9
ALONE = "--compile-mode=hal-executable"


def wide_matmul(bench: Bench) -> Path:
    shape = gemms.Shape("wide", 4096, 4096, 4096, False, True, "f16", "f32", "f16")
    return gemms.write_sources([shape], bench.folder)[0]


def _dumped(bench: Bench, program: Path, target: str) -> Path:
    folder = bench.folder / f"dump-{target}"
    dump = f"--iree-hal-dump-executable-sources-to={folder}"
    subprocess.run([NATIVE, *arguments(program, target, dump)], check=True)
    return next(folder.iterdir())


def rows(bench: Bench) -> Iterator[Row]:
    public, matmul = bench.corpus / "public", wide_matmul(bench)
    kernels = [
        ("elementwise", EXAMPLES / "dispatch.mlir", "gfx942"),
        ("Llama matmul", public / "dump_llama_matmul_gfx942.mlir", "gfx942"),
        ("Llama attention", public / "dump_llama_attention_gfx942.mlir", "gfx942"),
        ("4096-wide matmul", _dumped(bench, matmul, "gfx942"), "gfx942"),
        ("elementwise", EXAMPLES / "dispatch.mlir", "vulkan"),
        ("Llama matmul", public / "dump_llama_matmul_vulkan_rdna3.mlir", "vulkan-rdna3"),
        ("4096-wide matmul", _dumped(bench, matmul, "vulkan-rdna3"), "vulkan-rdna3"),
    ]
    each = [_row(bench, *kernel) for kernel in kernels]

    def mean(side: str) -> list[float]:
        return list(map(statistics.geometric_mean, zip(*(getattr(row, side) for row in each), strict=True)))

    yield Row(
        "one cold dispatch, geometric mean", mean("ours"), mean("baseline"), 1.1, wrapper=mean("wrapper")
    )
    yield from each


def _row(bench: Bench, name: str, source: Path, target: str) -> Row:
    sides = bench.by_hand(lambda _: [arguments(source, target, ALONE)])
    samples = interleave(ROUNDS, sides | {"farm": lambda _: bench.cold(source, target, pipeline="stock")})
    return Row(f"· {name}, {target}", samples["farm"], best(samples, "native"), wrapper=samples["wrapper"])
