from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.browser.scenes import NODES, details
from tests.browser.with_markup import MARKUP


@pytest.mark.parametrize("source", ["live", "report"])
def test_a_label_full_of_html_stays_text(page, serve, report, source, monkeypatch):
    monkeypatch.chdir(Path(__file__).parents[2])
    module = "tests.browser.with_markup"
    if source == "live":
        page.goto(serve(NODES, module=module).url)
    else:
        page.goto(report("simulate", objects=NODES, module=module))
    page.get_by_label("Group by").select_option(label=MARKUP)
    page.locator("#pending").get_by_role("link", name="default/picky").click()
    expect(details(page)).to_contain_text(f"note=not {MARKUP}")
    expect(page.locator("img, #injected")).to_have_count(0)
    details(page).get_by_role("link", name="odd").first.click()
    expect(details(page).get_by_text(f"note={MARKUP}", exact=True)).to_be_visible()
    expect(page.locator("img, #injected")).to_have_count(0)
    assert page.title().startswith("Hostler")
