"""Lists the codes of warnings, each with its advice. A test follows each piece of advice."""

from hintfarm_core.v1.kernel_report_pb2 import Warning

_USE_RANGES = "Compile with the default pipeline, `ranges`, which works round this"
# An empty one stands for advice that depends on the case, and is in the message.
ADVICE = {
    "spill": "",
    "no-matrix-cores": "",
    "scalarized-extension": "",
    "index-32-bit": "",
    "fallback": "",
    "hints-weakened": "Give a range in place of each single value, or else leave the hints out",
    "unused-preference": "Leave it out, or change what stands in its way",
    "unused-tuning-spec": "Leave the spec out, or tune this source again for this target",
    "unused-tuning-rule": "Remove the rule, or bring its types and sizes up to date",
    "nothing-public": "Make a function public",
    "dump-missing": "Dump only the executables' sources; the module is whole",
    "configuration-dropped": "Send the dump from before configuration, and tune that for this target",
    "empty-range": _USE_RANGES,
    "hint-truncated": _USE_RANGES,
    "hint-escapes-branch": _USE_RANGES,
    "one-workgroup-assumed": _USE_RANGES,
    "workgroup-size-ignored": _USE_RANGES,
}


def warning(code: str, finding: str, subject: str = "") -> Warning:
    message = ". ".join(filter(None, (finding, ADVICE[code])))
    return Warning(code=code, message=message, subject=subject)
