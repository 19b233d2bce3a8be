"""Renders a comparison as one HTML page that needs no other file and no network."""

import base64
import gzip
import hashlib
from collections.abc import Mapping
from importlib import resources

import jinja2

from hintfarm_cli.comparison.render import view
from hintfarm_cli.comparison.render.arm_view import ArmView, path_text, tone
from hintfarm_cli.comparison.render.charts import charts
from hintfarm_cli.comparison.render.cost_view import cost_tables
from hintfarm_core.comparison import formatting, metrics
from hintfarm_core.text import plain
from hintfarm_core.v1.compare_pb2 import ComparedKernel, Comparison, KernelPair
from hintfarm_core.v1.kernel_report_pb2 import HintFate

_PAGE = resources.files(__package__) / "page"


def to_html(comparison: Comparison, listings: Mapping[str, bytes]) -> str:
    """Render the page. It embeds `listings`, the assembly by SHA-256, and diffs them on demand."""
    arms = [ArmView(comparison, summary) for summary in comparison.summaries]
    script = "".join((_PAGE / name).read_text("utf-8") for name in ("diff.js", "page.js"))
    environment = jinja2.Environment(
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_shown,
    )
    return environment.from_string((_PAGE / "page.html").read_text("utf-8")).render(
        comparison=comparison,
        arms=arms,
        view=view,
        formatting=formatting,
        charts=charts,
        cost_tables=cost_tables,
        tone=tone,
        style=(_PAGE / "page.css").read_text("utf-8"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        data={
            "arms": [[_shown(_details(comparison, pair)) for pair in arm.pairs] for arm in arms],
            "listings": {
                sha256: base64.b64encode(gzip.compress(text, 6, mtime=0)).decode()
                for sha256, text in listings.items()
            },
        },
    )


def _shown(value: object) -> object:
    """Spell out the control characters in any text. HTML's escaping leaves them as they are."""
    if isinstance(value, dict):
        return {key: _shown(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(_shown, value))
    return plain(value) if type(value) is str else value


def _details(comparison: Comparison, pair: KernelPair) -> dict[str, object]:
    names = comparison.arms[0].name, comparison.arms[pair.arm].name
    sides = list(zip(names, (pair.baseline, pair.kernel), strict=True))
    hints = [
        f"Hint on const{hint.constants[0]}: {_fate(hint.baseline)} → {_fate(hint.fate)}"
        + (f" ({hint.reason})" if hint.reason else "")
        for hint in pair.hints
    ]
    return {
        "source": comparison.sources[pair.source],
        "sides": [{"arm": arm, "name": side.name, "listing": side.assembly.sha256} for arm, side in sides],
        "metrics": [
            [metrics.title(change.metric), formatting.change_text(change), tone(change.metric, change.delta)]
            for change in pair.changes
            if change.baseline or change.value
        ],
        "notes": [f"{arm}: {note}" for arm, side in sides for note in _notes(side)] + hints,
    }


def _notes(kernel: ComparedKernel) -> list[str]:
    return [
        *(f"{each.sizes}: {path_text(each)}" for each in kernel.paths),
        *(f"rejected {each.name}: {each.reason}" for each in kernel.rejected),
        *(each.message for each in kernel.warnings),
    ]


def _fate(fate: HintFate.ValueType) -> str:
    return HintFate.Name(fate).removeprefix("HINT_FATE_").lower() if fate else "none"
