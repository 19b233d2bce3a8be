import pytest

from hintfarm.v1.blob_pb2 import Content, Digest
from hintfarm.v1.compile_pb2 import PRIORITY_BATCH, CompileOptions, CompileRequest
from hintfarm.v1.report_pb2 import Compiler
from hintfarm.v1.step_pb2 import STEP_KIND_KERNEL, Step
from hintfarm_core.request import first_steps
from hintfarm_store.keys import key_of, key_table, toolchain_of

COMPILER = Compiler(version="3.14.0", build="abc", pipeline_revision="1")

# For each field, a value unlike the usual one, and whether the key has to change with it.
REQUEST = {
    "source": (Content(text="another"), True),
    "targets": (["gfx950"], True),
    "options": (CompileOptions(no_guards=True), True),
    "timeout_seconds": (5, False),
    "priority": (PRIORITY_BATCH, False),
    "skip_cache": (True, False),
    "omit_artifact_data": (True, False),
    "name": ("model.mlir", False),
    "explain": (True, False),
}
OPTIONS = {
    "hints": (["dim0=1..8"], True),
    "prefer": (["dim0=4"], True),
    "pipeline": ("stock", True),
    "flags": (["--iree-opt-level=O3"], True),
    "tuning_spec": (Content(text="spec"), True),
    "no_guards": (True, True),
    "intermediates": (True, True),
    # The compiler that it resolves to is in the key.
    "compiler_version": ("3.14", False),
}
STEP = {
    "kind": (STEP_KIND_KERNEL, True),
    "target": ("gfx942", True),
    "options": (CompileOptions(pipeline="stock"), True),
    "inputs": ({"source": Digest(sha256="a")}, True),
    "label": ("name", False),
}


def request_key(**fields):
    request = CompileRequest(**{"source": Content(text="source"), "targets": ["gfx942"]} | fields)
    return key_of("tenant", COMPILER, first_steps(request)[0])


def step_key(**fields):
    return key_of("tenant", COMPILER, Step(**fields))


@pytest.mark.parametrize("field", CompileRequest.DESCRIPTOR.fields_by_name)
def test_each_request_field_is_in_the_key_or_cannot_change_the_output(field):
    value, matters = REQUEST[field]
    assert (request_key(**{field: value}) != request_key()) == matters


@pytest.mark.parametrize("field", CompileOptions.DESCRIPTOR.fields_by_name)
def test_each_option_is_in_the_key_or_cannot_change_the_output(field):
    value, matters = OPTIONS[field]
    assert (request_key(options=CompileOptions(**{field: value})) != request_key()) == matters


@pytest.mark.parametrize("field", Step.DESCRIPTOR.fields_by_name)
def test_each_step_field_is_in_the_key_or_cannot_change_the_output(field):
    value, matters = STEP[field]
    assert (step_key(**{field: value}) != step_key()) == matters


@pytest.mark.parametrize("field", Compiler.DESCRIPTOR.fields_by_name)
def test_each_part_of_the_toolchain_changes_both_key_and_route(field):
    other = Compiler()
    other.CopyFrom(COMPILER)
    setattr(other, field, "other")
    assert key_of("tenant", other, Step()) != step_key()
    assert toolchain_of(other) != toolchain_of(COMPILER)


def test_tenants_share_no_key():
    assert key_of("other", COMPILER, Step()) != step_key()


def test_the_order_of_flags_and_their_borders_matter():
    lists = (["a", "b"], ["b", "a"], ["ab"], ["a b"], ['a", "b'])
    assert len({step_key(options=CompileOptions(flags=flags)) for flags in lists}) == len(lists)


def test_inputs_count_by_role_and_not_by_order():
    one, two = Digest(sha256="1"), Digest(sha256="2")
    assert step_key(inputs={"a": one, "b": two}) == step_key(inputs={"b": two, "a": one})
    assert step_key(inputs={"a": one, "b": two}) != step_key(inputs={"a": two, "b": one})


def test_two_tables_differ_in_just_the_part_that_caused_the_miss():
    first, second = (key_table("tenant", COMPILER, Step(target=target)) for target in ("gfx942", "gfx950"))
    assert first.sha256 == step_key(target="gfx942")
    assert [part.name for part in first.parts if part not in second.parts] == ["target"]
