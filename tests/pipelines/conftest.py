from typing import NamedTuple

import pytest

from hintfarm.v1.blob_pb2 import Content
from hintfarm.v1.compile_pb2 import CompileOptions, CompileRequest, Failure
from hintfarm.v1.step_pb2 import Plan, Task
from hintfarm_core.request import first_steps
from hintfarm_pipelines.workspace import Workspace
from hintfarm_workers.child import ChildLimits, Launcher, read_blob


class Split(NamedTuple):
    failure: Failure
    steps: list
    dispatches: list
    plan: Plan


@pytest.fixture(scope="session")
def split(tmp_path_factory):
    """Run only a request's first step, which compiles no kernel."""
    scratch = tmp_path_factory.mktemp("split")
    launcher = Launcher(ChildLimits(4 * 2**30, 2**30), scratch)

    def split_(source, target="gfx942", **options):
        data = source.encode() if isinstance(source, str) else source
        request = CompileRequest(
            source=Content(data=data), targets=[target], options=CompileOptions(**options)
        )
        folder = scratch / str(len(list(scratch.iterdir())))
        folder.mkdir()
        Workspace(folder).write(data)
        outcome = launcher.run(Task(step=first_steps(request)[0]), folder, 120, lambda: False)
        steps, inputs = list(outcome.needs.steps), outcome.needs.then.inputs
        return Split(
            outcome.result.failure,
            steps,
            [
                read_blob(folder, each.inputs["dispatch"]).decode()
                for each in steps
                if "dispatch" in each.inputs
            ],
            Plan.FromString(read_blob(folder, inputs["plan"])) if "plan" in inputs else None,
        )

    yield split_
    launcher.close()
