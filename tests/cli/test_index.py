import asyncio
import gzip
import json
import os
import pty
import signal
import subprocess
import termios

import pytest
from starlette.responses import HTMLResponse

from tests.support.gateways import Operator
from tests.support.indexes import article, sitemap
from tests.support.servers import wait_until

XML = "application/xml"


@pytest.fixture
def operator(tmp_path, site):
    return Operator(tmp_path, fetch={"allow": [site.host]})


def test_pages_sitemaps_and_feeds_are_added_refreshed_and_removed(operator, site):
    bees, ants, moths, wasps = (
        site.page(f"/{name}", article(name)) for name in ("bees", "ants", "moths", "wasps")
    )
    part = site.page(
        "/1.xml.gz", gzip.compress(sitemap([ants, moths]).encode()), "application/gzip"
    )
    whole = site.page("/sitemap.xml", sitemap([part], "sitemapindex"), XML)
    feed = site.page(
        "/latest", f"<rss><channel><item><link>{wasps}</link></item></channel></rss>", XML
    )

    assert operator.json("index", "add", f" {bees}#top", whole, feed)["indexed"] == 4
    assert site.hits("/bees") == site.hits("/ants") == 1
    stats = operator.json("index", "stats")
    assert (stats["pages"], stats["lists"], stats["unfinished"]) == (4, [feed, whole], [])

    del site.pages["/moths"]
    refreshed = operator.run("index", "refresh")
    assert refreshed.stdout == "3 indexed, 0 failed, 1 removed, 0 skipped. Pages in the index: 3.\n"

    assert operator.json("index", "remove", whole) == {"removed": 1, "pages": 2}
    assert operator.json("index", "remove", "--site", site.host) == {"removed": 2, "pages": 0}
    assert "Following" not in operator.run("index", "stats").stdout


def test_a_running_gateway_finds_what_another_process_adds(operator, site, start_gateway, tmp_path):
    gateway = start_gateway(home=tmp_path / "home")

    def urls(query):
        return [
            hit["url"]
            for hit in gateway.post("/v1/tools/search", {"query": query}).json()["results"]
        ]

    for name in ("ants", "moths"):
        assert urls(name) == []
        url = site.page(f"/{name}", article(name))
        operator.json("index", "add", url)
        assert urls(name) == [url]
    operator.json("index", "remove", url)
    assert urls("moths") == []


def test_a_page_that_a_caller_fetched_is_not_indexed(operator, site, start_gateway, tmp_path):
    gateway = start_gateway(home=tmp_path / "home")
    url = site.page("/private", article("salaries"))
    assert gateway.post("/v1/tools/fetch", {"url": url}).is_success
    assert gateway.post("/v1/tools/search", {"query": f"salaries {url}"}).is_success
    assert operator.json("index", "refresh")["pages"] == 0


def test_mistakes_are_named_and_fail_the_command(operator, site):
    good = site.page("/bees", article("bees"))
    refused = operator.run("index", "add", good, "ftp://a.example/")
    assert refused.returncode == 1 and "ftp://a.example/: Only http" in refused.stderr
    assert not site.requests

    partly = operator.run("index", "add", good, f"{site.url}/missing")
    assert partly.returncode == 1 and "/missing" in partly.stderr and "404" in partly.stderr
    assert partly.stdout.startswith("1 indexed, 1 failed")

    unknown = operator.run("index", "remove", site.url)
    assert unknown.returncode == 1 and "add --site" in unknown.stderr


def interrupted_at_the_last_page(operator, site, interruption):
    async def stall(request):
        await asyncio.sleep(60)
        return HTMLResponse("")

    urls = [site.page(f"/{n}", article(f"topic{n}")) for n in range(12)]
    site.pages["/11"] = stall
    listing = site.page("/sitemap.xml", sitemap(urls), XML)
    with operator.start("index", "add", listing, stderr=subprocess.DEVNULL) as first:
        wait_until(
            lambda: [job["done"] for job in operator.json("index", "stats")["unfinished"]] == [12]
        )
        first.send_signal(interruption)

    site.page("/11", article("topic11"))
    return listing


@pytest.mark.parametrize("interruption", [signal.SIGINT, signal.SIGKILL])
def test_the_same_command_resumes(operator, site, interruption):
    listing = interrupted_at_the_last_page(operator, site, interruption)
    second = operator.run("index", "add", listing, "--json")
    assert "Resuming: 12 of 13" in second.stderr
    assert json.loads(second.stdout)["pages"] == 12
    assert [site.hits(f"/{n}") for n in range(12)] == [1] * 11 + [2]


def test_after_a_removal_the_same_command_starts_again(operator, site):
    listing = interrupted_at_the_last_page(operator, site, signal.SIGINT)
    assert operator.json("index", "remove", listing) == {"removed": 11, "pages": 0}
    assert operator.json("index", "add", listing)["pages"] == 12


def test_a_terminal_shows_progress(operator, site):
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    operator.start("index", "add", site.page("/bees", article("bees")), stderr=terminal).wait()
    assert b"100%" in os.read(screen, 10_000)
    os.close(screen)
    os.close(terminal)


def test_with_a_bucket_work_is_only_queued(tmp_path, site, aws_resources):
    operator = Operator(tmp_path, aws=aws_resources)
    assert operator.json("index", "add", site.url) == {"queued": True}
    assert operator.json("index", "remove", "--site", "old.example") == {"queued": True}
    waiting = operator.json("index", "stats")["unfinished"]
    assert [(work["action"], work["urls"]) for work in waiting] == [
        ("add", [f"{site.url}/"]),
        ("remove", ["old.example"]),
    ]
    assert not site.requests
