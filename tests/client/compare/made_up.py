"""Compile results with chosen figures, for what no small real source shows."""

from hintfarm.v1.blob_pb2 import ARTIFACT_KIND_ASSEMBLY, ARTIFACT_KIND_HSACO, Artifact
from hintfarm.v1.compare_pb2 import Arm, CompareRequest, CompareSource, Comparison
from hintfarm.v1.compile_pb2 import Failure, TargetResult
from hintfarm.v1.kernel_report_pb2 import InstructionMix, KernelReport, RocdlResources, SpirvResources
from hintfarm.v1.report_pb2 import Report
from hintfarm_core.comparison.builder import Builder
from hintfarm_core.content import digest_of


def kernel(name="k", *, instructions=100, matrix=0, classes=None, spirv=False, hints=(), **figures):
    identity = {key: figures.pop(key) for key in ("fingerprint", "dispatches", "loops") if key in figures}
    return KernelReport(
        **{"name": name, "fingerprint": name, "artifact": f"{name}.hsaco", "hints": hints} | identity,
        code_sha256=repr((instructions, matrix, classes, spirv, figures)),
        constant_count=figures.pop("constant_count", 2),
        instructions=InstructionMix(total=instructions, matrix=int(matrix), classes=classes),
        rocdl=None if spirv else RocdlResources(**{"vgprs": 32, "occupancy": 8} | figures),
        spirv=SpirvResources(**figures) if spirv else None,
    )


def listing(each):
    lines = [f"; {each.name}", *(f"s_nop {n}" for n in range(20)), f"v_mov v{each.rocdl.vgprs}, 0"]
    return "\n".join([*lines, f".vgpr_count {each.rocdl.vgprs}"]).encode()


def result(*kernels):
    artifacts = []
    for each in kernels:
        binary, text = digest_of(each.SerializeToString(deterministic=True)), digest_of(listing(each))
        artifacts += [
            Artifact(name=each.artifact, kind=ARTIFACT_KIND_HSACO, digest=binary),
            Artifact(name=f"{each.name}.s", kind=ARTIFACT_KIND_ASSEMBLY, digest=text),
        ]
    return TargetResult(target="gfx942", artifacts=artifacts, report=Report(kernels=kernels))


def failed(message):
    return TargetResult(target="gfx942", failure=Failure(message=message))


def rows(*sources, names=None, arm_names=("old", "new", "newer"), **settings):
    """Each source is its result under each arm."""
    builder = Builder(
        CompareRequest(
            sources=[CompareSource(name=names[n] if names else f"s{n}") for n in range(len(sources))],
            arms=[Arm(name=name) for name in arm_names[: len(sources[0])]],
            **settings,
        )
    )
    yield from builder.head()
    for place, results in enumerate(sources):
        yield from builder.source(place, results)
    yield from builder.tail()


def compared(*sources, **settings):
    comparison = Comparison()
    for row in rows(*sources, **settings):
        comparison.MergeFrom(row)
    return comparison


def of_pairs(*pairs, **settings):
    """One source for each pair of kernels."""
    return compared(*([result(old), result(new)] for old, new in pairs), **settings)
