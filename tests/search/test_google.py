"""Google mode and the fallback, against a stand-in for Vertex AI and its token service."""

import json
import sys

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from starlette.responses import JSONResponse

from tests.support.searching import QUERY, SEARCH, Web, heron_article, search

VERTEX = "/v1beta1/projects/demo/locations/global/publishers/google/models/m:generateContent"


@pytest.fixture(scope="module")
def private_key():
    pem, pkcs8 = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    key = rsa.generate_private_key(public_exponent=65537, key_size=2048)
    return key.private_bytes(pem, pkcs8, serialization.NoEncryption()).decode()


@pytest.fixture
def web(site):
    return Web(site)


@pytest.fixture
def start(start_gateway, site, web, private_key, monkeypatch):
    account = {
        "client_email": "gateway@demo.example",
        "private_key": private_key,
        "token_uri": f"{site.url}/token",
    }
    monkeypatch.setenv("GOOGLE_KEY", json.dumps(account))
    site.pages["/token"] = JSONResponse({"access_token": "granted", "expires_in": 3600})
    cited = site.page("/cited", heron_article("cited"))
    site.pages[VERTEX] = grounded([{"web": {"title": "birds.example", "uri": cited}}])

    def start(rules=(), **changes):
        google = {"project": "demo", "model": "m", "base_url": site.url}
        google |= {"credentials_env": "GOOGLE_KEY", **changes}
        settings = web.settings | {"google": google, "fast_seconds": 20}
        gateway = start_gateway(search=settings, rules=rules)
        gateway.plain_key, gateway.key = gateway.key, gateway.new_key(google=True)
        return gateway

    return start


def grounded(chunks):
    parts = [{"text": "Let me see.", "thought": True}, {"text": "In "}, {"text": "April."}]
    metadata = {
        "groundingChunks": chunks,
        "webSearchQueries": ["heron nesting"],
        "searchEntryPoint": {"renderedContent": "<div>chips</div>"},
    }
    candidate = {"content": {"parts": parts}, "groundingMetadata": metadata}
    return JSONResponse({"candidates": [candidate]})


def failure(gateway, key=None, **fields):
    reply = gateway.post(SEARCH, {"query": QUERY, "mode": "google", **fields}, key=key)
    return reply.status_code, reply.json()["error"]["message"]


def test_google_mode_is_kept_apart_and_never_cached(start, site):
    gateway = start()

    for _ in range(2):
        assert gateway.codai().tools.search({"query": QUERY, "mode": "google"}) == {
            "provider": "google",
            "answer": "In April.",
            "sources": [{"title": "birds.example", "url": f"{site.url}/cited"}],
            "queries": ["heron nesting"],
            "search_suggestions_html": "<div>chips</div>",
            "attribution": "Grounding with Google Search",
            "ai_generated": True,
            "cached": False,
        }

    assert [request.url.path for request in site.requests] == ["/token", VERTEX, VERTEX]
    asked = site.requests[-1]
    assert asked.headers["authorization"] == "Bearer granted"
    assert site.call(asked.json()) == {
        "contents": [{"role": "user", "parts": [{"text": QUERY}]}],
        "tools": [{"googleSearch": {}}],
    }


def test_google_mode_refuses_before_calling(start, site):
    gateway = start()

    assert failure(gateway, key=gateway.plain_key)[0] == 404
    assert failure(start(project=None))[0] == 404
    for narrowed in (
        {"freshness": "day"},
        {"published_before": "2024-01"},
        {"exclude_domains": ["a.example"]},
        {"query": "herons site:a.example"},
    ):
        assert failure(gateway, **narrowed)[0] == 400
    assert site.requests == []


def test_googles_failures_are_503(start, site):
    gateway = start()
    for reply, message in (
        (grounded([]), "Google returned no sources."),
        (JSONResponse({"promptFeedback": {}}), "Google gave no answer that can be read."),
        (JSONResponse({"error": {}}, 429), "Google answered 429."),
    ):
        site.pages[VERTEX] = reply
        assert failure(gateway) == (503, message)


def test_faults_of_set_up_say_what_to_mend(start, monkeypatch):
    gateway = start()
    monkeypatch.setenv("GOOGLE_KEY", "not json")
    assert "search.google.credentials_env" in failure(gateway)[1]
    monkeypatch.setitem(sys.modules, "google.auth", None)
    assert 'pip install ".[google]"' in failure(gateway)[1]
    monkeypatch.delenv("GOOGLE_KEY")
    assert "GOOGLE_KEY is not set" in failure(gateway)[1]


def test_rules_bind_googles_sources(start):
    gateway = start(rules=[{"id": "no", "decision": "deny", "domains": ["birds.example"]}])
    assert failure(gateway) == (503, "Google returned no sources.")


def test_weak_results_bring_a_fresh_google_block(start, web, site):
    gateway = start()
    url = web.honest("Crisan")

    first, again = search(gateway), search(gateway)

    assert (first["cached"], again["cached"], site.hits(VERTEX)) == (False, True, 2)
    for reply in (first, again):
        assert reply["fallback"] == {"used": True, "reason": "few_results"}
        assert (reply["google"]["answer"], reply["google"]["cached"]) == ("In April.", False)
        assert [result["url"] for result in reply["results"]] == [url]
    for reply in (search(gateway, fallback="off"), search(gateway, key=gateway.plain_key)):
        assert reply["cached"] and not reply.keys() & {"google", "fallback"}
    assert site.hits("/cited") == 0


def test_when_the_fallback_runs(start, web):
    gateway = start()

    def fallback(query=QUERY, **fields):
        reply = search(gateway, query, **fields)
        assert ("google" in reply) == reply["fallback"]["used"]
        return reply["fallback"]["used"], reply["fallback"].get("reason")

    assert fallback("anything else") == (True, "no_results")
    assert fallback("weather in Tulcea") == (False, None)
    assert fallback(freshness="day") == (False, "filters")
    for name in ("Crisan", "Sulina", "Letea"):
        web.honest(name)
    assert fallback() == (False, None)
    assert fallback(max_results=1) == (False, None)
    assert fallback(max_results=10) == (True, "low_coverage")
    assert fallback("history of the heron colony", max_results=10) == (False, None)
    assert fallback(f"{QUERY} intitle:Letea") == (False, None)


def test_the_fallback_stands_in_for_an_outage_within_its_budget(start, site):
    gateway = start(fallbacks_per_day=2)
    site.pages[VERTEX], working = grounded([]), site.pages[VERTEX]
    assert search(gateway)["fallback"] == {"used": False, "reason": "google_failed"}

    site.pages[VERTEX] = working
    site.page("/search", "down", status=500)
    assert search(gateway, "storks")["fallback"] == {"used": True, "reason": "codai_unavailable"}

    assert gateway.post(SEARCH, {"query": "storks"}).status_code == 503
    assert search(gateway)["fallback"] == {"used": False, "reason": "budget_exhausted"}
