"""Finds the module for this machine in a folder that `compile` or `build` wrote."""

from pathlib import Path

from hintfarm._files import REPORT
from hintfarm._saved import read_report
from hintfarm_core.errors import RequestError
from hintfarm_core.targets import ROCDL, parse_target
from hintfarm_core.v1.report_pb2 import Report
from hintfarm_runtime.devices import Device, find_device
from hintfarm_runtime.errors import NotRunError

MODULE = "module.vmfb"


def choose_output(folder: Path, wanted: str, target: str) -> tuple[Path, Report, Device]:
    """Take a target's own folder, or one above the targets' folders of one model."""
    found = sorted(each.parent for each in folder.rglob(MODULE) if each.with_name(REPORT).exists())
    if not found:
        raise RequestError(f"{folder} has no {MODULE} with a {REPORT}, which `hintfarm compile` would write")
    if len(models := sorted({str(each.parent) for each in found})) > 1:
        raise RequestError(f"{folder} has several models; load one of {', '.join(models[:10])}")
    reports = {each: read_report(each / REPORT) for each in found}
    chosen = [each for each in found if not target or reports[each].target == parse_target(target).name]
    causes = [] if chosen else [f"It has {', '.join(each.target for each in reports.values())}"]
    for each in sorted(chosen, key=lambda each: _generality(reports[each])):
        try:
            return each, reports[each], find_device(reports[each], wanted, emulate=bool(wanted or target))
        except NotRunError as error:
            causes.append(f"{reports[each].target}: {error}")
    raise NotRunError(f"{folder} has no module for {target or 'this machine'}. {'; '.join(causes)}".strip())


def _generality(report: Report) -> tuple[bool, bool]:
    target = parse_target(report.target)
    return target.backend != ROCDL, target.is_portable
