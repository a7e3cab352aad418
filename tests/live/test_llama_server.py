"""A real model server answers through the gateway. This proves the wire, not the answers."""

import json
import subprocess
from pathlib import Path

import httpx
import openai
import pytest

from tests.support.gateways import running_gateway
from tests.support.servers import Site, free_port, wait_until
from tests.support.upstream import TOOLS_ON

pytestmark = pytest.mark.live

HERE = Path(__file__).parent
TOOLS = HERE.parents[1] / ".tools"
SERVER, MODEL = TOOLS / "llama/bin/llama-server", TOOLS / "smollm2.gguf"
CONTEXT_TOKENS = 2048
PAGE = "<title>The bridge</title><article><p>The bridge was built in 1874.</p></article>"


def chat(text, **fields):
    messages = [{"role": "user", "content": text}]
    return {"model": "codai", "messages": messages, "temperature": 0, "max_tokens": 80, **fields}


def text_of(chunks):
    return "".join(choice.delta.content or "" for chunk in chunks for choice in chunk.choices)


@pytest.fixture(scope="module")
def llama_url():
    assert SERVER.exists() and MODEL.exists(), "run these with `make test-live`"
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    command = [
        *(SERVER, "--model", MODEL, "--host", "127.0.0.1", "--port", str(port), "--offline"),
        *("--jinja", "--chat-template-file", HERE / "tools.jinja"),
        *("--ctx-size", str(CONTEXT_TOKENS), "--parallel", "1", "--threads", "1"),
        # A prompt read from the cache can give other words than one read afresh.
        "--no-cache-prompt",
    ]

    def is_ready():
        assert server.poll() is None, "llama-server stopped"
        try:
            return httpx.get(f"{url}/health").is_success
        except httpx.TransportError:
            return False

    with subprocess.Popen(command) as server:
        try:
            wait_until(is_ready)
            yield f"{url}/v1"
        finally:
            server.kill()


@pytest.fixture(scope="module")
def site():
    with Site().running() as running:
        running.page("/bridge", PAGE)
        yield running


@pytest.fixture(scope="module")
def gateway(llama_url, site, tmp_path_factory):
    """One micro-dollar for each token read, and two for each written."""
    model = {"model": "smollm2", "input_usd_per_mtok": 1, "output_usd_per_mtok": 2}
    with running_gateway(
        tmp_path_factory.mktemp("home"),
        providers={"llama": {"base_url": llama_url}},
        models={"codai": model},
        fetch={"allow": [site.host]},
    ) as running:
        yield running


@pytest.fixture(scope="module")
def direct(llama_url):
    """The server's own answer, which the gateway must not change."""
    client = openai.OpenAI(base_url=llama_url, api_key="none")
    return client.chat.completions.create(**chat("What is the capital of France?"))


def test_a_plain_chat_is_the_servers_own_and_is_billed_by_its_usage(gateway, direct):
    raw = gateway.openai().chat.completions.with_raw_response.create(
        **chat("What is the capital of France?")
    )
    reply = raw.parse()

    assert "Paris" in reply.choices[0].message.content
    assert reply.choices[0].message.content == direct.choices[0].message.content
    cost = direct.usage.prompt_tokens + 2 * direct.usage.completion_tokens
    assert raw.headers["x-codai-cost-micro-usd"] == str(cost)


def test_a_streamed_chat_is_the_servers_own(gateway, direct):
    create = gateway.openai().chat.completions.create
    chunks = list(create(**chat("What is the capital of France?", stream=True)))

    assert text_of(chunks) == direct.choices[0].message.content
    assert len(chunks) > direct.usage.completion_tokens
    assert chunks[-2].choices[0].finish_reason == direct.choices[0].finish_reason
    assert chunks[-1].usage.total_tokens == direct.usage.total_tokens


def test_in_a_streamed_chat_the_model_reads_a_page_and_answers_from_it(gateway, site):
    question = f"Read {site.url}/bridge and tell me: when was the bridge built?"
    stream = gateway.openai().chat.completions.create(
        **chat(question, stream=True), extra_headers=TOOLS_ON
    )
    chunks = list(stream)
    steps = gateway.get(f"/v1/agents/runs/{stream.response.headers['x-codai-run-id']}/steps").json()
    print(question, json.dumps(steps, indent=2), text_of(chunks), chunks[-1].usage, sep="\n")

    assert site.hits("/bridge") == 1
    # The year is nowhere but on the page.
    assert "1874" in text_of(chunks)
    assert not any(choice.delta.tool_calls for chunk in chunks for choice in chunk.choices)
    assert chunks[-2].choices[0].finish_reason == "stop"


def test_a_call_of_the_clients_own_tool_is_streamed_to_the_client(gateway):
    parameters = {"type": "object", "properties": {"url": {"type": "string"}}, "required": ["url"]}
    tool = {"type": "function", "function": {"name": "browser_fetch", "parameters": parameters}}
    question = "Read http://example.org/tower and tell me: when was the tower built?"
    with gateway.openai().chat.completions.stream(**chat(question, tools=[tool])) as stream:
        choice = stream.get_final_completion().choices[0]

    assert choice.finish_reason == "tool_calls"
    (call,) = choice.message.tool_calls
    assert json.loads(call.function.arguments) == {"url": "http://example.org/tower"}


@pytest.mark.parametrize("stream", [False, True])
def test_the_servers_refusal_of_a_long_prompt_reaches_the_client(gateway, stream):
    refusal = gateway.post("/v1/chat/completions", chat("word " * CONTEXT_TOKENS, stream=stream))

    assert refusal.status_code == 400
    assert "context size" in refusal.json()["error"]["message"]
