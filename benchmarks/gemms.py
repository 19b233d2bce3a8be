"""Write an MLIR file for each row of a list of GEMM shapes, and a manifest that builds them all.

    python benchmarks/gemms.py gemm_shapes.csv FOLDER
    hintfarm build FOLDER/gemms.toml -o FOLDER/out

The list has the columns tag, M, N, K, tA, tB, dtype, acc_dtype and result_dtype, as the shapes of
nod-ai/iree-kernel-benchmark do. `T` under tA or tB means that the operand is stored transposed.
"""

import argparse
import csv
import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple


class Shape(NamedTuple):
    tag: str
    # Or `?` for a dynamic size.
    m: int | str
    n: int
    k: int
    transpose_a: bool
    transpose_b: bool
    dtype: str
    acc_dtype: str
    result_dtype: str

    @property
    def name(self) -> str:
        layout = "".join("t" if transposed else "n" for transposed in (self.transpose_a, self.transpose_b))
        return f"{self.tag}_{self.m}x{self.n}x{self.k}_{layout}_{self.dtype}"


def read_shapes(path: Path) -> list[Shape]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        return [
            Shape(
                row["tag"],
                *(int(row[size]) for size in "MNK"),
                *(row[operand] == "T" for operand in ("tA", "tB")),
                *(row[kind] for kind in ("dtype", "acc_dtype", "result_dtype")),
            )
            for row in csv.DictReader(file)
        ]


def mlir(shape: Shape) -> str:
    """A program that accumulates in `acc_dtype` and truncates to `result_dtype`."""
    sizes = {"m": shape.m, "n": shape.n, "k": shape.k}
    a_axes, b_axes = "km" if shape.transpose_a else "mk", "nk" if shape.transpose_b else "kn"

    def tensor(axes: str, dtype: str) -> str:
        return f"tensor<{sizes[axes[0]]}x{sizes[axes[1]]}x{dtype}>"

    a, b = tensor(a_axes, shape.dtype), tensor(b_axes, shape.dtype)
    acc, result = tensor("mn", shape.acc_dtype), tensor("mn", shape.result_dtype)
    maps = ", ".join(f"affine_map<(m, n, k) -> ({', '.join(axes)})>" for axes in (a_axes, b_axes, "mn"))
    zero, truncate = ("0", "trunci") if shape.acc_dtype.startswith("i") else ("0.0", "truncf")
    ending = f"%result = arith.{truncate} %product : {acc} to {result}\n  return %result"
    empty = "  %empty = tensor.empty()"
    if shape.m == "?":
        rows = f"  %axis = arith.constant {a_axes.index('m')} : index\n  %m = tensor.dim %a, %axis : {a}\n"
        empty = rows + "  %empty = tensor.empty(%m)"
    return f"""\
func.func @main(%a: {a}, %b: {b}) -> {result} {{
  %zero = arith.constant {zero} : {shape.acc_dtype}
{empty} : {acc}
  %zeros = linalg.fill ins(%zero : {shape.acc_dtype}) outs(%empty : {acc}) -> {acc}
  %product = linalg.matmul
      indexing_maps = [{maps}]
      ins(%a, %b : {a}, {b}) outs(%zeros : {acc}) -> {acc}
  {"return %product" if acc == result else ending} : {result}
}}
"""


def write_sources(shapes: Iterable[Shape], folder: Path) -> list[Path]:
    folder.mkdir(parents=True, exist_ok=True)
    sources = {folder / f"{shape.name}.mlir": mlir(shape) for shape in shapes}
    for path, text in sources.items():
        path.write_text(text)
    return list(sources)


def write_manifest(shapes: Iterable[Shape], folder: Path, targets: Sequence[str] = ("gfx942",)) -> Path:
    """Write `folder/sources/*.mlir`, and `folder/gemms.toml` that lists just those."""
    paths = write_sources(shapes, folder / "sources")
    sources = json.dumps([path.relative_to(folder).as_posix() for path in paths], indent=4)
    manifest = folder / "gemms.toml"
    manifest.write_text(
        f"format_version = 1\n\n[[build]]\ntargets = {json.dumps(list(targets))}\nsources = {sources}\n"
    )
    return manifest


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("shapes", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("-t", "--target", action="append", help="default: gfx942")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="take only every Nth shape")
    arguments = parser.parse_args()
    shapes = read_shapes(arguments.shapes)[:: arguments.every]
    print(write_manifest(shapes, arguments.folder, arguments.target or ["gfx942"]))


if __name__ == "__main__":
    main()
