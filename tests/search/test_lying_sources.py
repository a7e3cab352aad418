"""Whatever the sources claim and the pages do: no unverified text, and no filter leak."""

import itertools
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from starlette.responses import JSONResponse, RedirectResponse, Response

from tests.support.gateways import running_gateway
from tests.support.searching import QUERY, SEARCH, Web, article, search, sentence, stall
from tests.support.servers import Site

TODAY = datetime.now(UTC).date()
FOLDERS = ("/birds", "/birds-old", "/shop")
LIE = "Every heron colony gave up nesting in 1802, the minister said."


@dataclass(frozen=True)
class Page:
    kind: str
    folder: str
    redirected_from: str | None
    age: int | None
    claim: str


pages = st.builds(
    Page,
    kind=st.sampled_from(["good"] * 5 + ["dead", "parked", "changed", "throttled"]),
    folder=st.sampled_from(FOLDERS),
    redirected_from=st.sampled_from([*FOLDERS, None]),
    age=st.none() | st.sampled_from([0, 4, 20, 200, 900]),
    claim=st.sampled_from(["{true}", LIE, "{true} ... " + LIE, "{true} " + LIE, "{hidden}", ""]),
)
folders = st.lists(st.sampled_from(FOLDERS), max_size=1)
days = st.sampled_from([None] * 6 + [TODAY - timedelta(age) for age in (4, 20, 200)])
numbers = itertools.count()


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    with Site().running() as site, pytest.MonkeyPatch.context() as patch:
        patch.setenv("BRAVE_API_KEY", "a-key-for-tests")
        web = Web(site)
        sources = {"sources": ["searxng", "brave"], "brave": {"base_url": site.url}}
        with running_gateway(
            tmp_path_factory.mktemp("home"),
            search=web.settings | sources | {"fast_seconds": 20, "deep_seconds": 0.6},
            fetch={"allow": [site.host]},
            limits={"per_account": False},
        ) as gateway:
            search(gateway)
            yield gateway, web


def publish(web, page):
    """Returns the page's URL and its visible text."""
    name = f"lake{next(numbers)}"
    path, hidden = f"{page.folder}/{name}", f"A hidden heron nesting colony lies under {name}."
    published = None if page.age is None else TODAY - timedelta(page.age)
    text = {
        "good": f"{sentence(name)} Wardens count the nests from a boat.",
        "parked": f"This domain is for sale. Related: heron nesting colony {name}.",
    }.get(page.kind, f"Roulette and blackjack at {name}, all night long.")
    html = article(name, text, published=published).replace("</p>", f"</p><p hidden>{hidden}</p>")
    status = {"dead": 404, "throttled": 429}.get(page.kind, 200)
    url = web.site.page(path, html, status=status)
    if page.redirected_from:
        path = f"{page.redirected_from}/to-{name}"
        web.site.pages[path] = RedirectResponse(url)
    snippet = page.claim.format(true=sentence(name), hidden=hidden)
    web.claim(f"{path}?utm_source=x", snippet, title=LIE, publishedDate=TODAY.isoformat())
    return url, text


@settings(max_examples=120)
@given(
    st.lists(pages, min_size=4, max_size=8),
    folders,
    folders,
    st.sampled_from([None] * 6 + ["day", "week", "year"]),
    st.sampled_from(["published_after", "published_before"]),
    days,
    st.integers(0, 150),
    st.sampled_from([None] * 20 + ["throttle", "garbage", "stall"]),
)
def test_only_verified_text_within_the_filters_is_returned(
    world, scenario, include, exclude, freshness, bound, day, content_chars, trouble
):
    gateway, web = world
    web.rows.clear()
    published = {url: (page, text) for page in scenario for url, text in [publish(web, page)]}
    rows = [{"url": row["url"], "title": LIE, "description": LIE} for row in web.rows[::-1]]
    web.site.pages["/res/v1/web/search"] = {
        None: JSONResponse({"web": {"results": rows}}),
        "throttle": Response(status_code=429, headers={"retry-after": "1"}),
        "garbage": Response("<html>"),
        "stall": stall,
    }[trouble]
    if trouble == "stall":
        web.site.pages["/birds/stalled"] = stall
        web.claim("/birds/stalled", LIE)
    body = {
        "query": QUERY,
        "max_results": 10,
        "mode": "deep" if trouble == "stall" else "fast",
        "include_domains": [web.site.host + folder for folder in include],
        "exclude_domains": [web.site.host + folder for folder in exclude],
        "freshness": freshness,
        bound: day and day.isoformat(),
        "content_chars": content_chars,
    }

    reply = gateway.post(SEARCH, body, key=gateway.new_key(f"account{next(numbers)}"))

    def in_scope(folder):
        return folder not in exclude and (not include or folder in include)

    def is_fit(page):
        when: date | None = None if page.age is None else TODAY - timedelta(page.age)
        if (freshness or day) and when is None:
            return False
        return (
            page.kind == "good"
            and in_scope(page.folder)
            and (not freshness or page.age <= {"day": 1, "week": 7, "year": 365}[freshness])
            and (not day or (when >= day) == (bound == "published_after"))
        )

    # A busy machine can miss the short deadline with the honest source too.
    assert reply.status_code == 200 or (trouble == "stall" and reply.status_code == 503)
    results = reply.json().get("results", [])
    for result in results:
        page, text = published[result["url"]]
        assert is_fit(page)
        assert result["snippet"] and result["snippet"] in text
        assert result.get("content", "") in text and len(result.get("content", "")) <= content_chars
        assert result["title"] != LIE
    if trouble != "stall":
        owed = {
            url
            for url, (page, _) in published.items()
            if is_fit(page) and in_scope(page.redirected_from or page.folder)
        }
        assert sorted(result["url"] for result in results) == sorted(owed)
