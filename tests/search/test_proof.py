import shutil

import pytest

from tests.support.searching import Web, search

FILLER = "<p>The ferry leaves at nine, and the museum on the quay is shut on Mondays.</p>" * 150
PASSAGES = {
    "inline": "<p>A <b>well-known</b> heron colony, studied by R&amp;D staff,\n starts nesting in "
    "<a href='/x'>Crișan</a> once the reeds are 50% grown.</p>",
    "list": "<ul><li>The heron colony is nesting</li><li>Herons lay four eggs</li></ul>",
    "table": "<table><tr><th>Heron colony</th><th>Nesting</th></tr>"
    "<tr><td>Letea heron colony</td><td>April</td></tr></table>",
}


@pytest.mark.full
def test_a_browser_opens_the_proof_link_at_the_snippet(start_gateway, site):
    from playwright.sync_api import sync_playwright

    web = Web(site)
    for name, passage in PASSAGES.items():
        body = f"<article>{FILLER}<div id=wanted>{passage}</div>{FILLER}</article>"
        web.claim(site.page(f"/{name}", f"<!doctype html><title>{name}</title>{body}"))
    results = search(start_gateway(search=web.settings | {"fast_seconds": 20}))["results"]

    assert len(results) == len(PASSAGES)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for result in results:
            page = browser.new_page()
            page.goto(result["proof_url"])
            page.wait_for_function("Math.abs(wanted.getBoundingClientRect().top) < innerHeight")
