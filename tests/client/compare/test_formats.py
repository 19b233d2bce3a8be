import csv
import io

import pytest
from markdown_it import MarkdownIt
from rich.console import Console

from hintfarm_cli.comparison.render.html import to_html
from hintfarm_cli.comparison.render.markdown import to_markdown
from hintfarm_cli.comparison.render.spreadsheet import to_csv
from hintfarm_cli.comparison.render.terminal import print_comparison
from tests.client.compare.made_up import compared, failed, kernel, of_pairs, result


def named(name):
    """A comparison with this text in every place that text from outside can reach."""
    pair = [result(kernel(name)), result(kernel(name, vgprs=16, vgpr_spills=2))]
    names = {"names": [name, name], "arm_names": [name, name + "2"]}
    return compared(pair, [result(), failed(name)], fail_on=["spills"], **names)


def on_terminal(comparison, width=80):
    console = Console(file=io.StringIO(), width=width)
    print_comparison(console, comparison, everything=False)
    return console.file.getvalue()


@pytest.mark.parametrize("name", ["=1+1", "+1", "-1", "@SUM(A1)", ' "=1', "\t=1", "\r=1", "a;=1", "a\n=1"])
def test_no_csv_cell_is_a_formula(name):
    for delimiter in ",;":
        cells = [
            cell for row in csv.reader(io.StringIO(to_csv(named(name))), delimiter=delimiter) for cell in row
        ]
        texts = [cell for cell in cells if not cell.lstrip("-").isdigit() or cell == name]
        assert not [cell for cell in texts if cell.lstrip().startswith(tuple("=+-@"))]


def test_the_csv_has_numbers_as_numbers_and_a_row_for_a_failed_arm():
    failure, pair = csv.DictReader(io.StringIO(to_csv(named('a,"b"'))))
    assert (failure["failure"], failure["kernel"]) == ('a,"b"', "")
    assert [pair[f"vgprs_{field}"] for field in ("baseline", "value", "delta", "percent")] == [
        "32",
        "16",
        "-16",
        "-50",
    ]
    assert (pair["spills_delta"], pair["spills_percent"]) == ("2", "")


@pytest.mark.parametrize(
    "name", ["<img src=x>", "[a](http://b)", "a|b", "a\\|b", "`` **b** `", "a\n# b", "@c"]
)
def test_markdown_renders_a_name_as_text_in_its_cell(name):
    def tags(text):
        page = MarkdownIt("commonmark").enable("table").render(to_markdown(named(text), everything=False))
        return [piece.partition(">")[0] for piece in page.split("<")]

    assert tags(name) == tags("plain")


def test_a_name_cannot_steer_the_terminal():
    shown = on_terminal(named("\x1b[2J[bold]x"), width=200)
    assert "\x1b" not in shown
    assert "\\x1b[2J[bold]x" in shown
    page = to_html(named("\x1b[2J\nx"), {})
    assert "\x1b" not in page and "\\x1b[2J\\nx" in page


@pytest.mark.parametrize("width", [80, 120])
def test_the_table_keeps_its_figures_whole_on_a_narrow_terminal(width):
    name = "main_graph_async_dispatch_17_batch_matmul_Dx12xDx32xD_f32"
    old = kernel(name, vgprs=256, lds_bytes=65536, instructions=12345, matrix=128, sgprs=100)
    new = kernel(name, vgprs=128, lds_bytes=32768, instructions=11111, vgpr_spills=142, occupancy=4)
    shown = on_terminal(of_pairs(*[(old, new)] * 30), width)
    assert max(map(len, shown.splitlines())) <= width
    assert "…" not in shown
    for text in ("256 → 128", "12,345 → 11,111", "0 → 142", "10 more", "figures are static"):
        assert text in shown
