import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from hintfarm_cli.comparison.render.html import to_html
from hintfarm_core.content import digest_of
from tests.client.compare.made_up import compared, failed, kernel, listing, result

HOSTILE = "\"'><img src=x onerror=document.title=1><script>document.title=1</script><!--"


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    assert program, "install chromium"
    with sync_playwright() as playwright:
        expect.set_options(timeout=60_000)
        yield playwright.chromium.launch(executable_path=program, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture
def show(browser, tmp_path):
    """Open a comparison's page. It must load nothing else, and meet no error."""
    page, path = browser.new_page(offline=True), tmp_path / "page.html"
    page.set_default_timeout(60_000)
    unwanted = []
    page.on("request", lambda request: request.url == path.as_uri() or unwanted.append(request.url))
    page.on("pageerror", unwanted.append)
    page.on("console", lambda message: unwanted.append(message.text))

    def show(*sources, **settings):
        texts = [listing(each) for results in sources for arm in results for each in arm.report.kernels]
        path.write_text(
            to_html(compared(*sources, **settings), {digest_of(t).sha256: t for t in texts}), "utf-8"
        )
        page.goto(path.as_uri())
        return page

    yield show
    page.close()
    assert not unwanted


def test_582_kernels_are_charted_sorted_and_filtered(show):
    page = show(
        *([result(kernel(f"k{n}", vgprs=1000)), result(kernel(f"k{n}", vgprs=700 + n))] for n in range(582))
    )
    rows = page.locator(".kernels tbody tr:not([hidden])")
    expect(rows).to_have_count(582)
    assert sum(map(int, page.locator("figure .count").all_text_contents())) == 581
    heading = page.locator(".kernels th", has_text="VGPRs")
    heading.click()
    expect(rows.first).to_contain_text("1,000 → 700")
    heading.click()
    expect(rows.first).to_contain_text("1,000 → 1,281")
    page.fill("input[type=search]", "K57")
    expect(rows).to_have_count(11)
    rows.first.click()
    expect(page.locator("dialog h2")).to_have_text("s579: k579")


def test_a_row_opens_the_assembly_of_the_chosen_arm_side_by_side(show):
    page = show([result(kernel(vgprs=vgprs)) for vgprs in (32, 24, 16)])
    page.locator("nav button", has_text="newer").click()
    page.locator("section:visible .kernels tbody tr").press("Enter")
    expect(page.locator("#diff .removed")).to_have_text([".vgpr_count 32"])
    expect(page.locator("#diff .added")).to_have_text([".vgpr_count 16"])
    expect(page.locator("#diff .gap")).to_have_text("equal lines: 19")
    page.uncheck("#loose")
    expect(page.locator("#diff .added")).to_have_text(["v_mov v16, 0", ".vgpr_count 16"])
    page.uncheck("#folded")
    expect(page.locator("#diff tbody tr")).to_have_count(23)


def test_names_and_diagnostics_stay_text(show):
    old, new = kernel(HOSTILE), kernel(HOSTILE, vgpr_spills=1)
    new.warnings.add(message=HOSTILE)
    names = {"names": [HOSTILE, "b"], "arm_names": [HOSTILE, HOSTILE + "2"]}
    page = show([result(old), result(new)], [result(), failed(HOSTILE)], fail_on=["spills"], **names)
    expect(page.locator("td.bad.words").first).to_have_text(HOSTILE)
    page.locator(".kernels tbody tr").click()
    expect(page.locator("#notes")).to_contain_text(HOSTILE)
    assert (page.locator("img").count(), page.locator("script").count()) == (0, 2)


def test_the_diff_keeps_every_line_and_finds_a_longest_shared_run(show):
    cases = [(f"{a:b}"[1:], f"{b:b}"[1:]) for a in range(1, 64) for b in range(1, 64)]
    page = show([result(kernel()), result(kernel())])
    found = page.evaluate(
        """cases => cases.map(([a, b]) => {
            const rows = alignLines([...a], [...b]);
            const shared = rows.filter(row => row.same && a[row.left] === b[row.right]).length;
            const side = (text, key) => rows.map(row => text[row[key]] ?? "").join("");
            return [side(a, "left"), side(b, "right"), shared].join();
        })""",
        cases,
    )

    def longest(a, b):
        if not a or not b:
            return 0
        return 1 + longest(a[1:], b[1:]) if a[0] == b[0] else max(longest(a[1:], b), longest(a, b[1:]))

    assert found == [f"{a},{b},{longest(a, b)}" for a, b in cases]
