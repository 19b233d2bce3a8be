import random
import re
from collections import Counter

import pytest

from hintfarm_core.targets import ROCDL, TARGETS
from hintfarm_pipelines.binaries import BinaryError, read_kernel
from hintfarm_pipelines.binaries.amd_chips import CHIPS
from tests.pipelines.binaries.native import dump
from tests.pipelines.report.sources import LAYOUT, ONE_WORKGROUP, matmul

# Between them and a matmul: literals, cross-lane operations, loops, LDS and matrix instructions.
ROW_SUMS = """
func.func @sums(%x: tensor<?x2048xf16>, %start: tensor<?xf16>) -> tensor<?xf16> {
  %sums = linalg.reduce ins(%x : tensor<?x2048xf16>) outs(%start : tensor<?xf16>) dimensions = [1]
    (%value: f16, %sum: f16) {
      %curved = math.tanh %value : f16
      %next = arith.addf %curved, %sum : f16
      linalg.yield %next : f16
    }
  return %sums : tensor<?xf16>
}"""
MNEMONICS = {
    "matrix": "v_(mfma|wmma)",
    "branch": "s_c?branch",
    "scalar_memory": "s_(load|prefetch)",
    "control": "s_(wait|nop|barrier(?!_signal)|endpgm|sendmsg|clause|delay|set_inst|set_vgpr|setprio)",
    "vector": "v_",
    "lds": "ds_",
    "scalar": "s_",
    "memory": "",
}


def listed_classes(listing, name):
    body = listing.split(f"\n{name}:")[1].split(".amdhsa_kernel")[0]
    return Counter(
        next(kind for kind, start in MNEMONICS.items() if re.match(start, mnemonic))
        for mnemonic in re.findall(r"^\t([a-z]\w+)", body, re.M)
    )


def test_every_amd_target_is_a_known_chip():
    assert {each.architecture for each in TARGETS.values() if each.backend == ROCDL} == set(CHIPS)


@pytest.mark.parametrize("target", ["gfx908", "gfx90a", "gfx942", "gfx950", "gfx1100", "gfx1201", "gfx1250"])
def test_instruction_counts_are_those_of_the_compilers_listing(target, tmp_path):
    dump(matmul(64, 64, 128) + ROW_SUMS, target, tmp_path, "--iree-hal-link-executables=false")
    seen = Counter()
    for path in tmp_path.glob("*.hsaco"):
        listing = path.with_suffix(".rocmasm").read_text()
        for name in re.findall(r"\.amdhsa_kernel (\w+)", listing):
            mix, listed = (
                read_kernel(TARGETS[target], path.read_bytes(), name).instructions,
                listed_classes(listing, name),
            )
            assert (mix.matrix, mix.branches) == (listed["matrix"], listed["branch"])
            # The listing is a second run of the backend, which can differ by an instruction or two.
            for kind in {*mix.classes, *listed}:
                assert abs(mix.classes[kind] - listed[kind]) <= (2 if kind in ("vector", "control") else 0), (
                    kind
                )
            assert mix.total == sum(mix.classes.values())
            seen += listed
    assert set(seen) == set(MNEMONICS)


def hungry_kernels(demands):
    """Kernels that do nothing but claim registers and LDS."""
    exports = functions = ""
    for index, (threads, vgprs, sgprs, lds) in enumerate(demands):
        shared = f"memref<{lds}xi8, #gpu.address_space<workgroup>>"
        exports += (
            f"hal.executable.export public @k{index} ordinal({index}) layout({LAYOUT}) {ONE_WORKGROUP}\n"
        )
        functions += f"""
func.func @k{index}() attributes {{translation_info = #iree_codegen.translation_info<
    pipeline = #iree_codegen.no_pipeline workgroup_size = [{threads}, 1, 1]>}} {{
  %lane = gpu.thread_id x
  %out = hal.interface.binding.subspan layout({LAYOUT}) binding(0) : memref<1024xi8>
  %shared = memref.alloc() : {shared}
  %byte = memref.load %out[%lane] : memref<1024xi8>
  %place = arith.index_castui %byte : i8 to index
  memref.store %byte, %shared[%place] : {shared}
  llvm.inline_asm has_side_effects "", "~{{v{vgprs - 1}}},~{{s{sgprs - 1}}}" : () -> ()
  %other = memref.load %shared[%lane] : {shared}
  memref.store %other, %out[%lane] : memref<1024xi8>
  return
}}"""
    return f"hal.executable.source public @hungry {{ {exports} builtin.module {{ {functions} }} }}"


@pytest.mark.parametrize("target", CHIPS)
def test_resources_and_occupancy_are_those_that_llvm_remarks(target, tmp_path):
    draw = random.Random(target)
    demands = [
        *((64, draw.randrange(8, 256), 20, 1024) for _ in range(5)),
        *((256, 8, sgprs, 1024) for sgprs in (76, 88, 100)),
        *((threads, 8, 20, draw.randrange(1024, 30000, 4)) for threads in (64, 64, 128, 192, 256, 512, 1024)),
        (128, 8, 20, 1024),
    ]
    flags = ["--compile-mode=hal-executable", "--pass-remarks-analysis=kernel-resource-usage"]
    remarks = dump(hungry_kernels(demands), target, tmp_path, *flags)
    binary = next(tmp_path.glob("*.hsaco")).read_bytes()
    occupancies = set()
    for index, (threads, vgprs, _, lds) in enumerate(demands):
        said = dict(
            re.findall(r" {3}(\w+)[^:\n]*: (\d+)", remarks.split(f"Name: k{index}\n")[1].split("Name:")[0])
        )
        kernel = read_kernel(TARGETS[target], binary, f"k{index}")
        needs = kernel.rocdl
        assert (list(kernel.workgroup_size), needs.max_flat_workgroup_size) == ([threads, 1, 1], threads)
        assert (needs.vgprs, needs.lds_bytes) == (vgprs, lds)
        assert (needs.sgprs, needs.occupancy) == (int(said["TotalSGPRs"]), int(said["Occupancy"])), needs
        occupancies.add(needs.occupancy)
    assert len(occupancies) > 3


def test_another_architecture_or_a_missing_symbol_is_named(tmp_path):
    dump(hungry_kernels([(64, 8, 20, 1024)]), "gfx942", tmp_path, "--compile-mode=hal-executable")
    binary = next(tmp_path.glob("*.hsaco")).read_bytes()
    with pytest.raises(BinaryError, match="is for gfx942, not for gfx950"):
        read_kernel(TARGETS["gfx950"], binary, "k0")
    with pytest.raises(BinaryError, match="no kernel 'main'; it has k0"):
        read_kernel(TARGETS["mi300x"], binary, "main")
