"""A build's warnings and gates, and building a part of a manifest."""

import json
import re
from pathlib import Path

from tests.pipelines.report.sources import matmul
from tests.support.cli import DISPATCH, FAULTS
from tests.support.tuning import MEDIUM, SMALL, STALE, spec

BUILD = "build", "build.toml", "-o", "out"
MANIFEST = 'format_version = 1\n[[build]]\nsources = "models/*.mlir"\ntargets = "gfx942"\n'


def test_a_spill_is_shown_every_time_and_fails_a_gate_until_it_is_accepted(command, write):
    write("models/bad.mlir", (FAULTS / "spill_tuned_matmul.mlir").read_text())
    write("models/good.mlir", DISPATCH.read_text())
    write("build.toml", MANIFEST)
    for words, state in ((BUILD, ""), (BUILD, "2 up to date"), ((*BUILD[:3], "other"), "2 from the cache")):
        status, printed = command(*words)
        assert (status, f"{state}; 1 warning\n" in printed) == (0, True)
        assert re.search(
            r"spill: 1 warning in 1 output\n  bad/gfx942\n    matmul_\w+: the kernel spills", printed
        )
    assert command(*BUILD, "--fail-on", "fallback")[0] == 0
    assert command(*BUILD, "--check-lock", "--fail-on", "fallback,spill")[0] == 1
    write("build.toml", gated := MANIFEST + 'fail_on = ["all"]\n')
    status, printed = command(*BUILD, "--pin", "gated")
    assert (status, "1 failing the build" in printed, "pinned" in printed) == (1, True, False)
    assert command(*BUILD, "--accept", "spill:good")[0] == 1
    write("build.toml", gated + re.search(r"accept = .*", printed)[0])
    status, printed = command(*BUILD, "--json")
    (warning,) = json.JSONDecoder().raw_decode(printed)[0]["warnings"]
    assert (status, warning["folder"], warning["verdict"]) == (0, "bad/gfx942", "accepted")
    Path("models/bad.mlir").unlink()
    assert "no warning needs accept" in command(*BUILD)[1]


def test_a_misspelt_warning_is_refused(command, write):
    write("models/a.mlir", DISPATCH.read_text())
    write("build.toml", MANIFEST + 'fail_on = "spills"\naccept = "spil:a"\n')
    status, printed = command(*BUILD)
    assert (status, printed.count("did you mean 'spill'?"), "build.toml:6" in printed) == (2, 2, True)


def test_a_shared_specs_rule_is_stale_only_if_no_output_uses_it(command, write):
    write("models/small.mlir", matmul(128))
    write("models/medium.mlir", matmul(256))
    write("build.toml", MANIFEST + 'tuning_spec = "spec.mlir"\nfail_on = "all"\n')
    write("spec.mlir", spec(small=SMALL, medium=MEDIUM))
    assert command(*BUILD)[0] == command(*BUILD, "--only", "small")[0] == 0
    write("spec.mlir", spec(small=SMALL, medium=MEDIUM, stale=STALE))
    status, printed = command(*BUILD)
    assert (status, re.findall(r"rule @(\w+)", printed)) == (1, ["stale"])
    write("spec.mlir", spec(stale=STALE))
    assert "unused-tuning-spec: 2 warnings in 2 outputs" in command(*BUILD)[1]


def test_a_part_of_a_manifest_leaves_the_rest_alone(command, write):
    for name in ("a", "ab", "c"):
        write(f"models/{name}.mlir", DISPATCH.read_text())
    write("build.toml", MANIFEST.replace('"gfx942"', '["gfx942", "vulkan"]'))
    assert command(*BUILD, "--list", "--only", "a*", "-t", "Vulkan")[1] == "a/vulkan\nab/vulkan\n"
    assert command(*BUILD, "--only", "a/")[1].startswith("2 outputs")
    assert command(*BUILD, "--only", "c/vulkan")[1].startswith("1 output")
    assert Path("out/hintfarm.lock").read_text().count("[[output]]") == 3
    assert command(*BUILD, "--check", "--only", "a")[0] == 0
    assert "3 up to date" in command(*BUILD)[1]
    status, printed = command(*BUILD, "--only", "b")
    assert (status, "'b' names none of the outputs" in printed) == (2, True)
