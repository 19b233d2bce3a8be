"""Names IREE's passes, and runs its lowering of a kernel in pieces."""

from pathlib import Path

from iree.compiler import ir, passmanager

from hintfarm_core.targets import ROCDL, Target
from hintfarm_pipelines.iree.driver import Driver, Phase
from hintfarm_pipelines.iree.executable import Executable

DUMP_SOURCES = "iree-hal-dump-executable-sources{{path={folder}}}"
DUMP_CONFIGURATIONS = "iree-hal-dump-executable-sources{{path={folder} prefix=configured}}"
DUMP_BENCHMARKS = "iree-hal-dump-executable-benchmarks{{path={folder}}}"


def fold_constants(module: ir.Operation) -> None:
    passmanager.PassManager.parse("builtin.module(canonicalize)").run(module)


class Passes:
    """Lowers one executable. The methods stand in the order in which they must run."""

    def __init__(self, driver: Driver, target: Target, executable: Executable) -> None:
        self._driver = driver
        self._executable = executable
        self._is_rocdl = target.backend == ROCDL

    def apply_tuning_spec(self, path: Path) -> None:
        """Run only the part of `configure` that annotates what a tuning spec matches. SPIR-V has none."""
        if self._is_rocdl:
            self._run_on_code(
                "func.func(iree-codegen-gpu-generalize-named-ops,iree-codegen-block-dynamic-dimensions,"
                f"canonicalize,cse),iree-codegen-materialize-tuning-specs{{tuning-spec-path={path}}},"
                "iree-codegen-materialize-user-configs"
            )

    def fold(self) -> None:
        """Simplify as `iree-compile` does before it configures a dispatch that is given to it alone."""
        self._run_on_code("func.func(canonicalize,cse)")

    def decompose_softmax(self) -> None:
        """Write each `linalg.softmax` as its reductions, as `configure` would."""
        self._run_on_code("func.func(iree-codegen-decompose-softmax,resolve-ranked-shaped-type-result-dims)")

    def configure(self) -> None:
        """Choose tile and workgroup sizes. This can add exports that are specialised for some shapes."""
        self._driver.run_phases(self._executable.module, Phase.SOURCES, Phase.CONFIGURED)

    def lower_to_loops(self) -> None:
        if self._is_rocdl:
            self._run_on_code("iree-codegen-llvmgpu-rocdl-lowering-pipeline{include-llvm-lowering=false}")
        else:
            self._run_on_code("iree-codegen-linalg-to-spirv-pipeline{include-spirv-lowering=false}")

    def expand_compound_operations(self) -> None:
        """Do early the steps of the SPIR-V lowering that bring in scalar types, or fix a buffer's size."""
        self._run_on_code(
            "func.func(convert-complex-to-standard,iree-codegen-pad-dynamic-alloc,"
            "tosa-to-arith{include-apply-rescale=true use-32-bit=true})"
        )

    def lower_to_target(self) -> None:
        """Go on to the LLVM or SPIR-V dialect, and move sizes and counts to the exports.

        The second half of the SPIR-V pipeline has no name of its own. So the whole of it runs, and each
        function must first be given `no_pipeline` to make it skip the first half.
        """
        if self._is_rocdl:
            self._run_on_code("iree-codegen-lower-to-rocm-gpu")
            self._run_on_variant("iree-codegen-translation-postprocessing-pipeline")
        else:
            self._driver.run_phases(self._executable.module, Phase.CONFIGURED, Phase.TRANSLATED)

    def prepare_to_serialize(self) -> None:
        """Run what `iree-compile` runs between translation and serialisation. It can change the bytes."""
        if self._is_rocdl:
            self._driver.run_passes(self._executable.module, "iree-codegen-llvmgpu-linking-pipeline")
        else:
            self._driver.run_passes(self._executable.module, "hal.executable(canonicalize)")

    def serialize(self) -> None:
        """Run the backend, which replaces the variant by its binary."""
        self._driver.run_phases(self._executable.module, Phase.TRANSLATED, Phase.SERIALIZED)

    def _run_on_variant(self, pipeline: str) -> None:
        self._driver.run_passes(
            self._executable.module, f"hal.executable(hal.executable.variant({pipeline}))"
        )

    def _run_on_code(self, pipeline: str) -> None:
        self._run_on_variant(f"builtin.module({pipeline})")
