"""What a tuning spec does to keys, reports and failures, through the command line."""

import json
from pathlib import Path

import numpy as np
import pytest

import hintfarm
from hintfarm_pipelines.steps import SHARED_FRONT_BYTES
from tests.pipelines.program.sources import native
from tests.support import devices
from tests.support.tuning import MEDIUM, MODEL, SMALL, STALE, configuration, spec, tiles


@pytest.fixture
def tune(command, write):
    def run(text, target="gfx942", source=MODEL):
        files = write("model.mlir", source), "--tuning-spec", write("spec.mlir", text)
        status, printed = command("compile", *files, "-t", target, "-o", "out", "--json")
        return status, json.JSONDecoder().raw_decode(printed)[0]["results"][0], printed

    return run


def test_a_report_names_each_kernels_rule_and_warns_of_a_stale_one(tune):
    status, result, printed = tune(spec(small=SMALL, stale=STALE, medium=MEDIUM))
    kernels = result["report"]["kernels"]
    assert [each["configuration"] for each in kernels] == [
        "tuning spec: small",
        "tuning spec: medium",
        "IREE",
    ]
    assert [each["workgroupSize"][0] for each in kernels[:2]] == [64, 128]
    assert [each["kernels"] for each in result["report"]["tuningRules"]] == [
        [kernels[0]["name"]],
        [],
        [kernels[1]["name"]],
    ]
    assert (status, "rule @stale (line 13) matches no kernel" in printed) == (0, True)


@pytest.mark.parametrize(("rule", "target"), [(STALE, "gfx942"), (SMALL, "vulkan")], ids=["stale", "vulkan"])
def test_a_spec_that_does_nothing_is_a_warning_and_costs_no_kernel(tune, command, rule, target):
    Path("model.mlir").write_text(MODEL)
    command("compile", "model.mlir", "-t", target)
    _, result, printed = tune(spec(only=rule), target)
    assert "[unused-tuning-spec]" in printed
    assert [each["cached"] for each in result["kernels"]] == [True] * 3


def test_an_edit_to_one_rule_compiles_only_its_kernel(tune, farm):
    large = MODEL + "\n// Padding." * (SHARED_FRONT_BYTES // 10)
    tune(spec(small=SMALL, medium=MEDIUM), source=large)
    with hintfarm.Client(farm.address) as client:
        before = dict(client.status().cache.steps_run)
        # The new first rule moves the others' lines.
        _, result, _ = tune(spec(new=STALE, small=SMALL, medium=(MEDIUM[0], tiles(4))), source=large)
        after = client.status().cache.steps_run
    assert [each["cached"] for each in result["kernels"]] == [True, False, True]
    assert (after["front"] - before["front"], after["kernel"] - before["kernel"]) == (0, 1)


def test_a_spec_for_another_target_fails_at_its_rule(tune):
    status, result, printed = tune(spec(stale=STALE, medium=MEDIUM), "gfx1100")
    assert (status, "model.mlir:" in printed) == (1, False)
    assert result["failure"]["message"].startswith(
        "the tuning spec's rule @medium (line 13) gives matmul_256x"
    )
    assert "MFMA_F32_16x16x16_F16, which gfx1100 lacks" in printed


def test_a_spec_that_does_not_parse_fails_at_its_line(tune):
    assert (
        "cannot parse the tuning spec: line 6: " in tune(spec(small=SMALL).replace("get_operand", "get"))[2]
    )


def test_a_failure_that_a_rule_causes_names_the_rule(tune):
    crowded = configuration("workgroup = [16, 128, 0], thread = [1, 1, 0], reduction = [0, 0, 4]", 2048)
    status, result, printed = tune(spec(small=SMALL, crowded=(MEDIUM[0], crowded)))
    assert (status, "model.mlir:" in printed) == (1, False)
    assert result["failure"]["message"].startswith(
        "the tuning spec's rule @crowded (line 13) fails on kernel"
    )


def test_a_kernel_under_its_own_rules_is_the_one_under_the_whole_spec(compile_local, tmp_path):
    (tmp_path / "spec.mlir").write_text(text := spec(stale=STALE, small=SMALL, medium=MEDIUM))
    result = compile_local(MODEL, "gfx942", tuning_spec=text, pipeline="stock")
    flags = f"--iree-codegen-tuning-spec-path={tmp_path}/spec.mlir", "--compile-to=executable-targets"
    whole = native(MODEL, "gfx942", *flags).decode()
    sizes = [f"workgroup_size = [{each.workgroup_size[0]} : index" for each in result.report.kernels]
    assert [
        size in line for size, line in zip(sizes, whole.split("hal.executable private")[1:], strict=True)
    ] == [True] * 3
    left, right = np.random.default_rng(0).integers(-3, 4, (2, 256, 128)).astype(np.float16)
    np.testing.assert_array_equal(
        devices.load(result)(left, right[:128], function="rows256"),
        left.astype("f4") @ right[:128].astype("f4"),
    )


def test_a_spec_that_annotates_through_a_helper_still_applies(compile_local):
    script = f"""module @spec attributes {{transform.with_named_sequence}} {{
      transform.named_sequence @helper(%root: !transform.any_op {{transform.readonly}}) {{
        %op = transform.structured.match ops{{["linalg.generic", "linalg.matmul"]}} in %root
            : (!transform.any_op) -> !transform.any_op
        %info = transform.param.constant {tiles(1)} -> !transform.any_param
        transform.annotate %op "compilation_info" = %info : !transform.any_op, !transform.any_param
        transform.yield
      }}
      transform.named_sequence @tune(%root: !transform.any_op {{transform.readonly}}) -> !transform.any_op
          attributes {{iree_codegen.tuning_spec_entrypoint}} {{
        transform.include @helper failures(propagate) (%root) : (!transform.any_op) -> ()
        transform.yield %root : !transform.any_op
      }}
    }}"""
    report = compile_local(MODEL, "gfx942", tuning_spec=script).report
    assert {(each.configuration, each.workgroup_size[0]) for each in report.kernels} == {
        ("tuning spec: tune", 64)
    }
    assert not report.warnings
