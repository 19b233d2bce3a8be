"""`hintfarm-iree-compile`, with the command lines of `iree-compile`."""

import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

from hintfarm_runtime.program import Program
from tests.support import vulkan
from tests.support.cli import PROGRAM, ROOT, environment, run_cli
from tests.support.processes import free_port

COMMAND = Path(sys.executable).with_name("hintfarm-iree-compile")
VULKAN = "--iree-hal-target-device=vulkan"
HIP = "--iree-hal-target-device=hip", "--iree-rocm-target=gfx942"
WITH_GLOBAL = """util.global private @w = dense<[1.0, 2.0, 3.0, 4.0]> : tensor<4xf32>
func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %w = util.global.load @w : tensor<4xf32>
  %y = arith.mulf %x, %w : tensor<4xf32>
  return %y : tensor<4xf32>
}"""


@pytest.fixture
def compile_(farm, tmp_path):
    def run(*words, stdin=b"", server=farm.address):
        env = environment(HINTFARM_SERVER=server)
        return subprocess.run([COMMAND, *words], cwd=tmp_path, env=env, input=stdin, capture_output=True)

    return run


def on_farm(done):
    assert (done.returncode, done.stderr) == (0, b"")
    return done.stdout


def multiply(module, rows=3):
    program = Program(module, vulkan.device())
    ones = np.ones((rows, 256), np.float32), np.ones((256, 128), np.float32)
    return program.call(program.functions[0], *ones)[0]


def test_a_file_or_standard_input_gives_a_module_that_runs(compile_, tmp_path):
    on_farm(compile_(VULKAN, PROGRAM, "-o", "a.vmfb"))
    piped = on_farm(compile_("-iree-hal-target-backends", "vulkan-spirv", "-", stdin=PROGRAM.read_bytes()))
    assert piped == (tmp_path / "a.vmfb").read_bytes()
    assert (multiply(piped) == 256).all()


def test_flag_files_and_older_spellings_give_the_same_module(compile_, tmp_path):
    flags = "# MI300\r\n--iree-hal-target-backends=rocm\r\n\r\n--iree-hip-target=gfx942\r\n"
    (tmp_path / "my flags").write_text(flags, "utf-8-sig")
    expected = on_farm(compile_(PROGRAM, *HIP))
    assert on_farm(compile_(PROGRAM, "@my flags")) == expected
    assert on_farm(compile_(PROGRAM, "--flagfile=my flags")) == expected


def test_a_hint_is_guarded(compile_):
    module = on_farm(compile_(PROGRAM, VULKAN, "--hintfarm-hint=dim0=%4"))
    with pytest.raises(ValueError, match="dim0"):
        multiply(module, rows=3)


def test_dumps_go_to_their_folders(compile_, tmp_path):
    kinds = {"sources": ".mlir", "benchmarks": ".mlir", "binaries": ".hsaco", "intermediates": ".ll"}
    # IREE writes benchmarks only for static shapes.
    (tmp_path / "static.mlir").write_text(WITH_GLOBAL)
    folders = (f"--iree-hal-dump-executable-{each}-to=d/{each}" for each in kinds)
    on_farm(compile_("static.mlir", *HIP, *folders))
    on_farm(compile_("static.mlir", *HIP, "--iree-hal-dump-executable-files-to=all"))
    for kind, suffix in kinds.items():
        files = list((tmp_path / "d" / kind).iterdir())
        assert suffix in {each.suffix for each in files}
        assert all((tmp_path / "all" / each.name).exists() for each in files)


def test_a_phase_is_mlir_that_the_compiler_goes_on_from(compile_, tmp_path):
    assert b"flow.dispatch" in on_farm(compile_(PROGRAM, VULKAN, "--compile-to=flow"))
    text = on_farm(compile_(PROGRAM, VULKAN, "--compile-to=hal"))
    native = [COMMAND.with_name("iree-compile"), "-", "--compile-from=hal"]
    assert (multiply(subprocess.run(native, input=text, capture_output=True, check=True).stdout) == 256).all()


def test_exported_parameters_fit_their_module(compile_, tmp_path):
    flags = "--iree-parameter-export=w=weights.irpa", "--iree-parameter-export-minimum-size=0"
    on_farm(compile_("-", VULKAN, *flags, "-o", "m.vmfb", stdin=WITH_GLOBAL.encode()))
    run = [COMMAND.with_name("iree-run-module"), "--device=vulkan", "--module=m.vmfb", "--input=4xf32=2"]
    done = subprocess.run([*run, "--parameters=w=weights.irpa"], cwd=tmp_path, capture_output=True, text=True)
    assert "4xf32=2 4 6 8" in done.stdout, done.stderr


def test_the_flags_of_irees_guides_go_to_the_farm(compile_, tmp_path):
    flags = "--iree-execution-model=async-external", "--iree-vulkan-dispatch-abi=descriptors"
    on_farm(compile_(PROGRAM, VULKAN, *flags, "-o", "m.vmfb"))
    assert zipfile.is_zipfile(tmp_path / "m.vmfb")
    flags = "--iree-codegen-add-tuner-attributes", "--iree-vm-bytecode-module-output-format=flatbuffer-text"
    assert b'"exported_functions"' in on_farm(compile_(PROGRAM, *HIP, *flags))


@pytest.mark.parametrize(
    ("words", "why"),
    [
        (["--iree-hal-target-backends=vmvx"], b"names vmvx"),
        ([VULKAN, "--iree-flow-trace-dispatch-tensors"], b"not on the allow-list"),
    ],
)
def test_what_a_farm_cannot_do_runs_locally_with_one_line(compile_, words, why):
    done = compile_("-", *words, "--hintfarm-hint=dim0=%4", stdin=PROGRAM.read_bytes())
    native = [COMMAND.with_name("iree-compile"), "-", *words]
    assert done.stdout == subprocess.run(native, input=PROGRAM.read_bytes(), capture_output=True).stdout
    (line,) = done.stderr.splitlines()
    assert (done.returncode, why in line) == (0, True)


@pytest.mark.slow
def test_a_build_goes_on_while_the_farm_is_down(compile_):
    done = compile_(PROGRAM, VULKAN, server=f"127.0.0.1:{free_port()}")
    assert b"compiling locally" in done.stderr
    assert (multiply(done.stdout) == 256).all()


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["-"], b"<stdin>:1:"),
        (["missing.mlir"], b"missing.mlir"),
        ([PROGRAM, "--iree-opt-levle=O3"], b"levle"),
    ],
)
def test_a_failure_exits_with_1_and_leaves_no_output(compile_, tmp_path, words, said):
    done = compile_(*words, VULKAN, "-o", "m.vmfb", stdin=b"func.func @broken(")
    assert (done.returncode, said in done.stderr) == (1, True), done.stderr
    assert not (tmp_path / "m.vmfb").exists()


def test_the_example_makefile_builds(farm, tmp_path):
    env = environment(HINTFARM_SERVER=farm.address)
    subprocess.run(["make", "-C", ROOT / "examples", f"OUT={tmp_path}"], env=env, check=True)
    assert (multiply((tmp_path / "matmul.vulkan.vmfb").read_bytes()) == 256).all()
    assert (tmp_path / "matmul.gfx942.vmfb").exists()


def test_compile_names_every_refused_flag_and_exits_with_2(tmp_path):
    flags = "--flag=--iree-opt-levle=O3", "--flag=--iree-hal-target-device=hip"
    done = run_cli("compile", PROGRAM, "-t", "vulkan", *flags, "--local", cwd=tmp_path)
    assert done.returncode == 2
    assert "did you mean --iree-opt-level?" in done.stderr
    assert "use -t" in done.stderr


def test_compile_writes_a_vmfb_as_a_file_or_says_why_not(farm, tmp_path):
    words = "compile", PROGRAM, "--server", farm.address, "-o", "m.vmfb", "-t", "vulkan"
    assert run_cli(*words, cwd=tmp_path).returncode == 0
    assert (multiply((tmp_path / "m.vmfb").read_bytes()) == 256).all()
    several = run_cli(*words, "-t", "gfx942", "-o", "both.vmfb", cwd=tmp_path)
    assert "both.vmfb will be a folder" in several.stderr
