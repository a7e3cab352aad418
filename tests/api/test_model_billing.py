"""Model calls and agents' tools, from the request to the balance, the ledger and the reports."""

import json
import subprocess
import sys

from tests.support import aws
from tests.support.access import NOTHING_FREE, clear_of_window_end, credit, shown
from tests.support.upstream import PATH, TOOLS_ON, calls, chat_body, chunk, spawn, sse

ADMIN_KEY = "an-admin-key-that-is-long-enough"


def test_a_chat_is_billed_with_cached_tokens_and_mark_up(start_chat_gateway, upstream):
    models = {"codai": {"cached_input_usd_per_mtok": 0.1}}
    gateway = start_chat_gateway(billing={"markup_percent": 50}, models=models)
    credit(gateway, 1_000_000)
    cached = {"prompt_tokens_details": {"cached_tokens": 800}}
    usage = {"prompt_tokens": 1000, "completion_tokens": 100, **cached}
    upstream.play(sse(chunk({"content": "Hi"}, "stop"), chunk(choices=[], usage=usage), "[DONE]"))
    client = gateway.codai()
    list(client.chat.completions.stream(chat_body(), ext={"session_id": "s"}))
    receipt = client.receipt.get(session_id="s")
    assert (receipt["cost_micro_usd_total"], receipt["cached_read_tokens"]) == (720, 800)
    assert shown(gateway)["balance_micro_usd"] == 1_000_000 - 720


def test_children_continue_their_parents_task(chat_gateway, upstream):
    upstream.play(calls(spawn("one"), spawn("two")), "Done.")
    assert chat_gateway.post(PATH, chat_body(), headers=TOOLS_ON).is_success
    (row,) = chat_gateway.get("/v1/usage?group_by=model").json()["data"]
    assert (row["requests"], row["tasks"], row["cost_micro_usd"]) == (4, 1, "80")
    assert shown(chat_gateway)["in_flight"] == 0


def test_a_stream_that_breaks_off_is_billed_for_what_came(chat_gateway, upstream):
    credit(chat_gateway, 1_000_000)
    upstream.play(sse(chunk({"content": "word " * 100})))
    chat_gateway.post(PATH, chat_body(stream=True))
    (row,) = chat_gateway.get("/v1/usage?group_by=model").json()["data"]
    after = shown(chat_gateway)
    assert (row["errors"], after["held_micro_usd"]) == (1, 0)
    assert 100 < int(row["cost_micro_usd"]) == 1_000_000 - after["balance_micro_usd"] < 1000


def test_a_chat_opens_a_free_turn_for_its_key(start_chat_gateway, site):
    gateway = start_chat_gateway(billing={"free_calls_per_month": 0})
    credit(gateway, 1_000_000)
    body = {"url": site.page("/a", "Some text.", "text/plain")}
    gateway.post(PATH, chat_body())
    for key in (gateway.key, gateway.new_key()):
        assert gateway.post("/v1/tools/fetch", body, key=key).is_success
    assert shown(gateway)["balance_micro_usd"] == 1_000_000 - 20 - 500


def test_refused_chats_do_not_count_toward_the_key(start_chat_gateway, upstream):
    clear_of_window_end(3600, 30)
    gateway = start_chat_gateway(billing={"daily_cap_usd": 0})
    credit(gateway, 0, "broke")
    for status, terms in ((429, {}), (402, {"account": "broke"}), (403, {"aliases": ["other"]})):
        for headers in ({}, TOOLS_ON):
            key = gateway.new_key(per_hour=9, **terms)
            reply = gateway.post(PATH, chat_body(), key=key, headers=headers)
            assert (reply.status_code, reply.headers["x-ratelimit-remaining-hour"]) == (status, "9")
    assert not upstream.asked


def test_rules_limits_and_prices_bind_an_agents_tools(start_chat_gateway, upstream, site):
    clear_of_window_end(3600, 30)
    gateway = start_chat_gateway(
        rules=[{"decision": "deny", "pattern": "closed"}],
        limits={"site_fetches_per_hour": 2},
        billing=NOTHING_FREE,
        agents={"free_tool_calls": 1},
    )
    credit(gateway, 1_000_000)
    urls = [site.page(f"/{name}", "Some text.", "text/plain") for name in ("a", "b", "closed", "c")]
    upstream.play(*(calls(("browser_fetch", {"url": url})) for url in urls), "Done.")
    assert gateway.post(PATH, chat_body(" ".join(urls)), headers=TOOLS_ON).is_success
    refusals = [json.loads(result)["error"] for result in upstream.asked[-1].results[2:]]
    assert refusals == ["rules_refused", "rate_limit_exceeded"]
    assert shown(gateway)["balance_micro_usd"] == 1_000_000 - 5 * 20 - 500


def test_purge_erases_runs_and_keeps_the_ledger(start_chat_gateway):
    gateway = start_chat_gateway(admin={"key": ADMIN_KEY})
    credit(gateway, 1_000_000)
    runs = {}
    for key in (gateway.key, gateway.new_key("bystander")):
        reply = gateway.post(PATH, chat_body("A private prompt"), key=key, headers=TOOLS_ON)
        runs[key] = f"/v1/agents/runs/{reply.headers['x-codai-run-id']}"
    purged = gateway.post("/admin/v1/accounts/tester/purge", key=ADMIN_KEY).json()
    assert purged == {"account": "tester", "runs_erased": 1}
    assert [gateway.get(path, key=key).status_code for key, path in runs.items()] == [404, 200]
    assert gateway.get("/v1/receipt").json()["cost_micro_usd_total"] == 20
    assert shown(gateway)["balance_micro_usd"] == 1_000_000 - 20


def test_purge_leaves_no_prompt_in_the_files(start_chat_gateway):
    gateway = start_chat_gateway(admin={"key": ADMIN_KEY})

    def copies():
        # Closing a file would drop this process's SQLite locks on it, so another reads them.
        home = gateway.gateway.settings.home
        count = "import pathlib, sys; print(sum(f.read_bytes().count(b'A private prompt') "
        count += "for f in pathlib.Path(sys.argv[1]).glob('*.db*')))"
        return int(subprocess.check_output([sys.executable, "-c", count, home]))

    gateway.post(PATH, chat_body("A private prompt"), headers=TOOLS_ON)
    assert copies()
    gateway.post("/admin/v1/accounts/tester/purge", key=ADMIN_KEY)
    assert not copies()


def test_a_plain_chat_starts_after_three_round_trips(start_chat_gateway, upstream, aws_resources):
    gateway = start_chat_gateway(aws=aws_resources)
    # Less than the call's worst case, so its hold has to be cut to fit.
    credit(gateway, 5000)
    with aws.moto().recording(latency=0.3) as recorded:
        upstream.script = lambda asked: str(aws.round_trips(recorded))
        assert gateway.codai().chat.completions.create(chat_body()).content == "3"
