import pytest

from hintfarm.v1 import blob_pb2, compile_pb2, report_pb2
from tests.pipelines.program.sources import FAULTS, MATMUL, artifact, native

STATIC = "func.func @main(%x: tensor<256xf32>) -> tensor<256xf32> {\n%y = math.exp %x : tensor<256xf32>\nreturn %y : tensor<256xf32> }"  # noqa: E501
# EF_AMDGPU_MACH, in the low byte of an ELF header's flags.
MACHINES = {"gfx942": 0x4C, "gfx1100": 0x41}


@pytest.fixture(scope="module")
def dumps(tmp_path_factory):
    """What IREE dumps of one program for gfx942."""
    folder = tmp_path_factory.mktemp("dumps")
    kinds = ("sources", "configurations", "benchmarks")
    flags = [f"--iree-hal-dump-executable-{kind}-to={folder / kind}" for kind in kinds]
    translated = native(STATIC, "gfx942", *flags, "--compile-to=executable-targets").decode()
    return {"translated": translated} | {kind: next((folder / kind).iterdir()).read_text() for kind in kinds}


def machine(result):
    return artifact(result, blob_pb2.ARTIFACT_KIND_HSACO).data[48]


def test_a_dump_for_its_own_target_has_the_bytes_of_iree_compile(compile_local, dumps):
    result = compile_local(dumps["configurations"], "gfx942", pipeline="stock")
    flags = ("--compile-mode=hal-executable", "--iree-rocm-container-type=hsaco")
    assert result.artifacts[0].data == native(dumps["configurations"], "gfx942", *flags)
    assert machine(result) == MACHINES["gfx942"]
    assert result.report.form == report_pb2.INPUT_FORM_EXECUTABLE
    assert not result.report.warnings


@pytest.mark.parametrize("kind", ["sources", "configurations", "benchmarks"])
def test_a_dump_is_compiled_for_the_target_that_was_asked_for(compile_local, dumps, kind):
    amd, vulkan = (compile_local(dumps[kind], target) for target in ("gfx1100", "vulkan"))
    assert machine(amd) == MACHINES["gfx1100"]
    assert amd.report.kernels[0].subgroup_size == 32
    assert artifact(vulkan, blob_pb2.ARTIFACT_KIND_SPIRV).data[:4] == b"\x03\x02\x23\x07"
    assert [each.code for each in amd.report.warnings] == (
        [] if kind == "sources" else ["configuration-dropped"]
    )
    assert (amd.report.form == report_pb2.INPUT_FORM_BENCHMARK) == (kind == "benchmarks")


def test_a_product_and_a_target_flag_reach_a_dump_of_the_same_architecture(split, dumps):
    product = split(dumps["configurations"], "mi300x").dispatches[0]
    assert 'sku = "mi300x"' in product
    assert "lowering_config" in product
    assert "waves_per_eu = 2" in split(dumps["sources"], flags=["--iree-rocm-waves-per-eu=2"]).dispatches[0]


def test_a_program_that_names_its_own_device_is_retargeted(compile_local):
    result = compile_local(native(STATIC, "gfx942", "--compile-to=executable-configurations"), "gfx1100")
    assert machine(result) == MACHINES["gfx1100"]
    assert b"gfx942" not in artifact(result, blob_pb2.ARTIFACT_KIND_MODULE).data


def test_a_list_of_one_device_is_replaced_and_one_of_several_is_tied(split):
    def program(*devices):
        listed = ", ".join(f'#hal.device.alias<"{each}"> : !hal.device' for each in devices)
        return f"module attributes {{hal.device.targets = [{listed}]}} {{ {STATIC} }}"

    assert 'arch = "gfx942"' in split(program("vulkan")).dispatches[0]
    failure = split(program("vulkan", "hip")).failure
    assert failure.kind == compile_pb2.FAILURE_KIND_TIED_TO_TARGET
    assert "several devices" in failure.message


def test_code_in_a_backend_dialect_is_tied(split, dumps):
    failure = split(dumps["translated"], "gfx1100").failure
    assert failure.kind == compile_pb2.FAILURE_KIND_TIED_TO_TARGET
    assert "llvm.func for rocm gfx942" in failure.message


def test_a_matrix_instruction_that_the_target_lacks_is_named(split):
    failure = split((FAULTS / "spill_tuned_matmul.mlir").read_text(), "gfx1100").failure
    assert failure.kind == compile_pb2.FAILURE_KIND_TIED_TO_TARGET
    assert "MFMA_F32_16x16x16_F16" in failure.message


def test_a_finished_binary_is_never_passed_on(split):
    finished = native(STATIC, "vulkan", "--compile-to=hal")
    failure = split(finished).failure
    assert failure.kind == compile_pb2.FAILURE_KIND_TIED_TO_TARGET
    assert "hal.executable.binary" in failure.message


def test_data_tiling_sees_the_target_and_ties_a_dispatch_to_it(split):
    dispatches = split(MATMUL, flags=["--iree-opt-data-tiling"]).dispatches
    assert all("encoding_info" in each for each in dispatches)
    failure = split(dispatches[0], "gfx1100").failure
    assert failure.kind == compile_pb2.FAILURE_KIND_TIED_TO_TARGET
    assert "a data-tiled layout" in failure.message
