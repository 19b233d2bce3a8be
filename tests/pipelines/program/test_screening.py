import pytest

import hintfarm_pipelines
from hintfarm.v1 import compile_pb2
from tests.pipelines.program.sources import DISPATCH, MATMUL, iree

MARKER = "content-of-the-marker-file"
OBJECT = '#hal.executable.object<{path = "FILE"}>'
RETURN = "      return\n"


def with_attribute(attribute):
    return f"module attributes {{{attribute}}} {{ {MATMUL} }}"


def script(line):
    return f"""module attributes {{transform.with_named_sequence}} {{
      transform.named_sequence @run(%op: !transform.any_op {{transform.consumed}}) {{
        {line}
        transform.yield
      }} }}"""


WAYS_OUT = {
    "object": f"""hal.executable private @outside {{
      hal.executable.variant public @amd target(<"rocm", "rocm-hsaco-fb">) objects([{OBJECT}]) {{}}
    }}""",
    "object, nested and escaped": with_attribute(
        f"x.y = [{{z = {OBJECT.replace('path', chr(34) + chr(92) + '70ath' + chr(34))}}}]"
    ),
    "object in a type": f"func.func private @f(tensor<4xf32, {OBJECT}>)",
    "inline assembly": DISPATCH.replace(
        RETURN, f'llvm.inline_asm has_side_effects ".incbin \\"FILE\\"", "" : () -> ()\n{RETURN}'
    ),
    "module assembly": with_attribute('llvm.module_asm = [".include \\"FILE\\""]'),
    "library": with_attribute('llvm.dependent_libraries = ["FILE"]'),
    "preprocessing pipeline": with_attribute(
        'x.y = #util.preprocessing_pipeline<"iree-preprocessing-apply-pdl-patterns{patterns-file=FILE}">'
    ),
    "codegen pipeline": with_attribute('x.y = #iree_codegen.pass_pipeline<"canonicalize">'),
    "serialised spec": with_attribute("iree_codegen.tuning_spec_mlirbc = dense<0> : vector<4xi8>"),
    "registered pass": script(
        '%0 = transform.apply_registered_pass "iree-util-link-modules" with options = '
        '{"link-module" = "FILE"} to %op : (!transform.any_op) -> !transform.any_op'
    ),
}


@pytest.fixture
def marker(tmp_path):
    (tmp_path / "marker").write_text(MARKER + "\n")
    return str(tmp_path / "marker")


@pytest.mark.parametrize("way", WAYS_OUT)
def test_mlir_that_names_a_file_is_refused_in_every_form(compile_local, marker, way):
    text = WAYS_OUT[way].replace("FILE", marker)
    for what, result in (
        ("source", compile_local(text, "gfx942")),
        ("source", compile_local(iree("iree-opt", text, "--emit-bytecode"), "gfx942")),
        ("tuning spec", compile_local(MATMUL, "gfx942", tuning_spec=text)),
    ):
        assert result.failure.kind == compile_pb2.FAILURE_KIND_FORBIDDEN, result.failure
        assert result.failure.message.startswith(f"the {what} is refused")
        assert MARKER.encode() not in result.SerializeToString()


def test_an_allowed_preprocessing_pipeline_passes(split):
    attribute = (
        'preprocessing_pipeline = #util.preprocessing_pipeline<"iree-preprocessing-make-single-dispatch">'
    )
    done = split(MATMUL.replace("> {\n", f"> attributes {{{attribute}}} {{\n", 1))
    assert done.steps, done.failure


def test_a_diagnostic_does_not_quote_the_file_of_its_location(compile_local):
    # The step may read this file, so the sandbox is not what keeps it out.
    source = f'func.func @main() -> i32 {{ return loc("{hintfarm_pipelines.__file__}":1:1) }}'
    result = compile_local(source, "gfx942")
    assert "func.return" in result.failure.message
    assert hintfarm_pipelines.__doc__[:20].encode() not in result.SerializeToString()
