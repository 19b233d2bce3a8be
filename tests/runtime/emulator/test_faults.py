"""What the emulator refuses, what it exposes, and what it counts."""

import os
import socket
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest

from hintfarm_runtime.emulator import CodeObject, EmulatorError, Memory, launch
from hintfarm_runtime.emulator.disassembly import parse
from hintfarm_runtime.emulator.hip.server import Server, Settings
from tests.pipelines.kernel.handwritten import artifact, dispatch, store
from tests.pipelines.program.sources import DISPATCH
from tests.support import devices
from tests.support.cli import PROGRAM
from tests.support.processes import is_running, wait_until

# Each thread passes its number through LDS to the thread at the other end of the workgroup.
EXCHANGE = """
%last = arith.constant 127 : index
%c64 = arith.constant 64 : index
%thread = gpu.thread_id x
%number = arith.index_cast %thread : index to i32
%shared = memref.alloc() : memref<128xi32, #gpu.address_space<workgroup>>
memref.store %number, %shared[%thread] : memref<128xi32, #gpu.address_space<workgroup>>
gpu.barrier
%other = arith.subi %last, %thread : index
%taken = memref.load %shared[%other] : memref<128xi32, #gpu.address_space<workgroup>>
%is_first = arith.cmpi ult, %thread, %c64 : index
scf.if %is_first {
  memref.store %taken, %out[%thread] : memref<64xi32>
}"""


def run(kernel, threads, in_turn=False):
    memory = Memory()
    address = memory.allocate(256)
    launch(kernel, memory, (1, 1, 1), (threads, 1, 1), np.uint64([address, 0]).tobytes(), in_turn=in_turn)
    return memory.view(address, 256).view(np.int32).tolist()


def changed(result, opcode, text):
    """Return the kernel with other text in place of the first instruction that has an opcode."""
    code = CodeObject(artifact(result, ".hsaco"))
    old = next(each for each in code.program.instructions.values() if each.opcode.startswith(opcode))
    code.program.instructions[old.address] = parse(text.format(old.text), old.address, old.words)
    return code.kernel("main")


@pytest.fixture(scope="module")
def exchange(compile_local):
    return compile_local(dispatch(EXCHANGE, size=(128, 1, 1)), "gfx942")


def test_waves_in_turn_expose_a_missing_barrier(exchange):
    right = list(range(127, 63, -1))
    assert run(changed(exchange, "s_barrier", "{}"), 128, in_turn=True) == right
    assert run(changed(exchange, "s_barrier", "s_nop 0"), 128, in_turn=True) != right


@pytest.mark.parametrize(
    ("opcode", "text", "message"),
    [
        ("v_", "v_qsad_pk_u16_u8 v[0:1], v[0:1], v1, v[0:1]", "does not know this instruction"),
        ("ds_write", "{} gds", "does not know the modifier gds"),
        ("v_", "v_mov_b32 v1, src_pops_exiting_wave_id", "does not know the operand"),
        ("ds_write", "{} offset:4", "at 512 is outside the 512 bytes of lds"),
        ("v_", "s_trap 2", "stopped itself"),
    ],
)
def test_what_it_does_not_know_or_allow_is_an_error_that_names_the_kernel(exchange, opcode, text, message):
    with pytest.raises(EmulatorError, match=f"^main: `.*` at 0x.*{message}"):
        run(changed(exchange, opcode, text), 128)


def test_too_many_threads_are_refused(exchange):
    with pytest.raises(EmulatorError, match="main: it takes 1 to 128 threads, not 256"):
        run(changed(exchange, "s_barrier", "{}"), 256)


@pytest.mark.parametrize("target", ["gfx942", "gfx1100"])
def test_a_store_past_its_allocation_is_an_error(compile_local, target):
    result = compile_local(
        dispatch("%at = arith.index_cast %k0 : i32 to index" + store("%k1", "%at")), target
    )
    assert devices.launch_raw(result, [np.zeros(4, np.int32)], [3, 7])[0][0].tolist() == [0, 0, 0, 7]
    with pytest.raises(EmulatorError, match=r"^main: .* at offset 16 of one of 16 bytes"):
        devices.launch_raw(result, [np.zeros(4, np.int32)], [4, 7])


def test_it_counts_instructions_and_bytes(compile_local):
    result, x = compile_local(DISPATCH, "gfx1100"), np.ones(4096, np.float32)
    once, twice = (devices.launch_raw(result, [x, x], [length])[1] for length in (2048, 4096))
    assert (once.bytes_written["global"], twice.bytes_written["global"]) == (4 * 2048, 4 * 4096)
    assert twice.instructions == 2 * once.instructions == twice.by_opcode.total()
    assert twice.by_opcode["s_endpgm"] == twice.waves


def test_a_fault_in_a_module_fails_its_call_and_no_later_one(compile_local):
    source = """func.func @main(%table: tensor<?xf32>, %places: tensor<4xi32>) -> tensor<4xf32> {
      %empty = tensor.empty() : tensor<4xf32>
      %y = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i)>],
          iterator_types = ["parallel"]} ins(%places : tensor<4xi32>) outs(%empty : tensor<4xf32>) {
      ^bb0(%place: i32, %unused: f32):
        %at = arith.index_cast %place : i32 to index
        %value = tensor.extract %table[%at] : tensor<?xf32>
        linalg.yield %value : f32
      } -> tensor<4xf32>
      return %y : tensor<4xf32>
    }"""
    call, table = devices.load(compile_local(source, "gfx942")), np.float32([5, 6])
    with pytest.raises(EmulatorError, match=r"^elementwise.* is outside every allocation"):
        call(table, np.int32([0, 1, 500, 0]))
    assert call(table, np.int32([0, 1, 1, 0])).tolist() == [5, 6, 6, 5]


@pytest.mark.slow
def test_the_emulator_ends_with_its_caller_in_the_middle_of_a_launch(compile_local, tmp_path):
    (tmp_path / "module").write_bytes(artifact(compile_local(PROGRAM, "gfx942", pipeline="stock"), ".vmfb"))
    script = """import numpy as np
from hintfarm_runtime.devices import emulated_device
from hintfarm_runtime.program import Program
program = Program(open("module", "rb").read(), emulated_device("gfx942"))
call = program.bind("main", np.ones((100_000, 256), "f4"), np.ones((256, 128), "f4"))
print(flush=True)
call()"""
    with subprocess.Popen([sys.executable, "-c", script], cwd=tmp_path, stdout=subprocess.PIPE) as caller:
        caller.stdout.readline()
        (emulator,) = psutil.Process(caller.pid).children()
        idle = emulator.cpu_times().user
        wait_until(lambda: emulator.cpu_times().user > idle + 0.5, "the launch")
        caller.kill()
    wait_until(lambda: not is_running(emulator), "the emulator to end")


def test_the_emulator_ends_quietly_when_its_caller_exits_during_a_call():
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as caller:
        gone = Path(f"/proc/{caller.pid}/mem").open("r+b", buffering=0)  # noqa: SIM115
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with ours:
        ours.send(struct.pack("QQ", 0, 4096))
    with (
        gone,
        os.fdopen(os.memfd_create("memory"), "r+b") as memory,
        os.fdopen(os.memfd_create("journal")) as journal,
    ):
        memory.truncate(4096)
        descriptors = theirs.detach(), memory.fileno(), gone.fileno(), journal.fileno()
        Server(Settings("gfx942", 1, False, 2**40, 4096, *descriptors)).serve()
        assert b"the host has no 4 bytes" in os.pread(journal.fileno(), 4096, 0)
