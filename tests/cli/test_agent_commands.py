import re
import socket
import subprocess
import threading

import httpx
import pytest

from tests.support.gateways import Operator
from tests.support.servers import free_port
from tests.support.upstream import Say, calls, spawn


@pytest.fixture
def operator(tmp_path, upstream, site):
    """Set up by variables alone."""
    operator = Operator(tmp_path, fetch={"allow": [site.host]})
    operator.environment |= {"OPENAI_BASE_URL": f"{upstream.url}/v1", "TOOLWEIR_MODEL": "local"}
    return operator


def test_serve_prints_a_working_key_only_once(operator):
    def first_words():
        port = free_port()
        process = operator.start("serve", "--port", port, stdout=subprocess.PIPE)
        banner = process.stdout.readline()
        httpx.get(f"http://127.0.0.1:{port}/health", timeout=60)
        process.terminate()
        printed = banner + process.stdout.read()
        assert process.wait() == 0
        return printed

    key = re.search(r"curl \S+ -H 'Authorization: Bearer (codai_[^']+)'", first_words())[1]
    assert "codai_" not in first_words()
    with operator.serving(key) as server:
        assert server.get("/v1/models").json()["data"][0]["id"] == "codai"


def test_serve_says_when_its_port_is_taken(operator):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = operator.run("serve", "--port", taken.getsockname()[1])
    assert done.returncode == 1 and "try --port" in done.stderr


def test_ask_shows_tools_and_children_while_they_work(operator, upstream, site):
    gate, url = threading.Event(), site.page("/p", "A page.", "text/plain")
    reading = calls(("browser_fetch", {"url": url}))
    upstream.play(
        calls(spawn("Read it")),
        "Done\x1b[2J.",
        child=lambda asked: Say("Read it.", gate=gate) if asked.turn else reading,
    )
    process = operator.start("ask", "Go", "on", stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    assert "spawn_agent" in process.stderr.readline()
    assert "[researcher] browser_fetch" in process.stderr.readline()
    gate.set()
    assert process.communicate(timeout=60)[0] == "Done[2J.\n"
    assert operator.json("ask", "Go")["usage"] == {"prompt_tokens": 40, "completion_tokens": 20}


def test_research_prints_progress_and_the_report(operator, upstream, site):
    url = site.page("/p", "A page.", "text/plain")
    upstream.play(calls(("browser_fetch", {"url": url})), "So [S1].")
    done = operator.run("research", "Is it so?")
    assert done.stdout.startswith("So [S1].\n\n## Sources") and "browser_fetch" in done.stderr


def test_a_mistake_is_one_line_that_names_its_cause(operator):
    done = operator.run("ask", "Go", "--max-steps", "many")
    assert done.returncode == 1 and done.stderr.startswith("toolweir: max_steps:")
    operator.environment["TOOLWEIR_AGENTS_FANOUT"] = "0"
    done = operator.run("ask", "Go")
    assert done.returncode == 2 and done.stderr.startswith("toolweir: settings: agents.fanout:")
