"""Each example, run as a user runs it, against a gateway with a scripted model."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from starlette.responses import JSONResponse

from tests.support.indexes import article, document, fill
from tests.support.upstream import calls, spawn

EXAMPLES = Path(__file__).parents[2] / "examples"
QUESTION = 'Who explains "bees"?'
ON_THE_PAGE = "This page explains bees at some length"


@pytest.fixture
def bees(chat_gateway, site):
    url = site.page("/bees", article("bees"))
    chat_gateway.call(fill(chat_gateway.gateway.index, document(url, ON_THE_PAGE)))
    return url


@pytest.fixture
def answer(upstream, bees):
    """What the model says once it has searched and read with the gateway's tools."""
    text = f"[This page]({bees}) does [S1]."
    upstream.play(
        calls(("web_search", {"query": "bees"})), calls(("browser_fetch", {"url": bees})), text
    )
    return text


@pytest.fixture
def run(chat_gateway):
    def run(*command, status=0):
        environment = os.environ | {
            "TOOLWEIR_URL": chat_gateway.url,
            "TOOLWEIR_KEY": chat_gateway.key,
        }
        done = subprocess.run([*command, QUESTION], env=environment, capture_output=True, text=True)
        assert done.returncode == status, done.stderr
        return done

    return run


@pytest.mark.full
def test_curl(run, bees, answer):
    found, *page, said = run("sh", EXAMPLES / "curl.sh").stdout.splitlines()
    assert found.startswith(f"{bees}: {ON_THE_PAGE}")
    assert ON_THE_PAGE in "".join(page)
    assert said == answer


@pytest.mark.full
def test_curl_stops_with_the_gateways_reason(run, upstream):
    upstream.play(JSONResponse({"error": {"message": "No such model."}}, 400))
    assert "No such model." in run("sh", EXAMPLES / "curl.sh", status=1).stderr


def test_codai_sdk(run, bees, answer):
    output = run(sys.executable, EXAMPLES / "codai_sdk.py").stdout
    assert output.startswith(f"{bees}: {ON_THE_PAGE}")
    assert output.count(ON_THE_PAGE) == 2
    assert answer in output.splitlines()
    assert bees in output.partition("## Sources")[2]


def test_openai_for_python(run, bees, answer):
    assert run(sys.executable, EXAMPLES / "openai_chat.py").stdout.splitlines() == [
        answer,
        f"Read: All about bees ({bees})",
        "Cost: $0.000060",
    ]


@pytest.mark.full
def test_openai_for_javascript(run, upstream, tmp_path):
    folder = shutil.copytree(
        EXAMPLES, tmp_path / "examples", ignore=shutil.ignore_patterns("node_modules")
    )
    subprocess.run(["npm", "install", "--no-audit", "--no-fund"], cwd=folder, check=True)
    upstream.play(calls(spawn("Read about bees")), "Bees dance.")

    done = run("node", folder / "openai_stream.mjs")
    assert done.stdout == "Bees dance.\n"
    events = [json.loads(line)["event"] for line in done.stderr.splitlines()]
    assert events == ["subagent_started", "subagent_done"]


def test_pydantic_ai(run, upstream, bees):
    def read_the_first_result(asked):
        return calls(("fetch", {"url": json.loads(asked.results[0])["results"][0]["url"]}))

    def quote_the_page(asked):
        return json.loads(asked.results[1])["content"]

    upstream.play(calls(("search", {"query": "bees"})), read_the_first_result, quote_the_page)
    assert ON_THE_PAGE in run(sys.executable, EXAMPLES / "pydantic_ai_agent.py").stdout
    assert [asked.tools for asked in upstream.asked] == [["search", "fetch"]] * 3
