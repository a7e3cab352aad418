"""The official client and OpenAI's, unchanged, against both wirings."""

import threading

import codai
import openai
import pytest
from starlette.responses import JSONResponse

from tests.support.upstream import TOOLS_ON, Say, calls, chat_body, spawn

PAGE = "<html><title>Lake</title><body><p>Lake Bucura is the largest glacial lake there.</p></body>"


def test_tools_models_and_errors(wired_gateway, site):
    url = site.page("/lake", PAGE)
    site.pages["/search"] = JSONResponse(
        {"results": [{"url": url, "title": "Lake", "content": ""}]}
    )
    gateway = wired_gateway(search={"sources": ["searxng"], "searxng": {"base_url": site.url}})
    client = gateway.codai()
    assert [client.tools.fetch({"url": url})["cached"] for _ in range(2)] == [False, True]
    (result,) = client.tools.search({"query": "largest glacial lake"})["results"]
    assert result["verified"] and result["snippet"] in PAGE
    assert [model.id for model in gateway.openai().models.list()] == ["codai"]
    assert client.health.get()["ok"] and client.health.ready()["ok"]
    assert client.health.status()["providers"][0]["healthy"]
    with pytest.raises(codai.CodaiError) as refusal:
        client.tools.fetch({"url": "ftp://example.com"}, ext={"request_id": "r-1"})
    assert (refusal.value.status, refusal.value.code) == (400, "bad_request")
    with pytest.raises(openai.AuthenticationError):
        gateway.openai("codai_wrong").models.list()


def test_chats_with_live_frames(wired_gateway, upstream):
    gateway, gate = wired_gateway(), threading.Event()
    upstream.play(calls(spawn("a"), spawn("b")), "It is so.", child=Say("Child answer.", gate=gate))
    ext = {"server_tools": True, "session_id": "s1"}
    stream, events = gateway.codai().chat.completions.stream(chat_body(), ext=ext), []
    for part in stream.chunks():
        if part["choices"] and (frame := part["choices"][0]["delta"].get("codai")):
            events.append(frame["event"])
        # The children cannot end until both of their starts have been seen.
        if len(events) == 2:
            gate.set()
    assert events == ["subagent_started"] * 2 + ["subagent_done"] * 2
    assert stream.final.content == "It is so."
    assert gateway.codai().receipt.get(session_id="s1")["events"] == 4

    completions = gateway.openai().chat.completions
    whole = completions.create(model="codai", **chat_body(), extra_headers=TOOLS_ON)
    assert (whole.choices[0].message.content, whole.usage.total_tokens) == ("It is so.", 60)
    with completions.stream(model="codai", **chat_body(), extra_headers=TOOLS_ON) as streamed:
        assert streamed.get_final_completion().choices[0].message.content == "It is so."
    upstream.play("Plain.")
    assert gateway.codai().chat.completions.create(chat_body()).content == "Plain."
    assert "".join(gateway.codai().chat.completions.stream(chat_body())) == "Plain."


def test_runs_and_research(wired_gateway, upstream, site):
    client, url = wired_gateway().codai(), site.page("/lake", PAGE)
    reading = calls(("browser_fetch", {"url": url}))
    upstream.play(calls(spawn("a")), "Large [S1].", child=lambda a: "Read." if a.turn else reading)
    assert client.agents.run({"task": "Go"}).result == "Large [S1]."

    run_id = client.agents.runs.create({"task": "Go"})["id"]
    *steps, done = client.agents.runs.stream(run_id)
    assert [step["data"]["seq"] for step in steps] == list(range(5))
    assert done["data"] == {
        "status": "completed",
        "result": "Large [S1].",
        "error": None,
        "step_count": 5,
    }
    assert client.agents.runs.get(run_id)["usage"] == {"prompt_tokens": 40, "completion_tokens": 20}
    assert client.agents.runs.steps(run_id)[0]["kind"] == "answer"
    assert client.agents.runs.stats()["completed"] == 1

    assert client.research.run("How large?")["sources"] == [
        {"id": "S1", "title": "Lake", "url": url}
    ]
