"""The functions as the template wires them. Leaving `aws_gateway` checks their roles, too."""

import json

import pytest

from tests.support.aws import aws_gateway, moto, outage
from tests.support.aws_template import ROOT
from tests.support.servers import Site

PAGE = "<title>Weirs</title><p>A weir is a low dam that raises the level of a river.</p>"
ORIGIN = "https://app.example"


@pytest.fixture(scope="module")
def site():
    with Site().running() as running:
        yield running


@pytest.fixture(scope="module")
def stack(tmp_path_factory, site):
    settings = {"fetch": {"allow": [site.host]}, "admin": {"key_env": "ADMIN_KEY"}}
    home = tmp_path_factory.mktemp("stack")
    with aws_gateway(home, parameters={"CorsOrigins": ORIGIN}, **settings) as running:
        yield running


def total(log, metric):
    return sum(sum(line.get(metric, ())) for line in log)


def test_a_fetch_is_cached_logged_and_measured_before_the_function_freezes(stack, site):
    body = {"url": site.page("/weirs", PAGE)}
    first = stack.post("/v1/tools/fetch", body, headers={"x-request-id": "trace-7"}).json()
    second = stack.post("/v1/tools/fetch", body).json()
    assert "low dam" in first["content"]
    assert (first["cached"], second["cached"]) == (False, True)

    log = stack.lambdas.log("Fetch")
    (line,) = [line for line in log if line.get("trace_id") == "trace-7"]
    assert (line["path"], line["status"]) == ("/v1/tools/fetch", 200)
    assert (total(log, "CacheHits"), total(log, "CacheMisses")) == (1, 1)
    assert total(log, "Latency") > 0
    assert stack.key not in json.dumps(log)


def test_a_streamed_function_also_flushes_before_it_freezes(stack):
    stack.get("/v1/agents/runs/unknown/stream", key="codai_wrong", headers={"x-request-id": "t-8"})
    line, latency, counts = stack.lambdas.log("RunStream")
    assert (line["trace_id"], line["status"]) == ("t-8", 401)
    assert (latency["function"], counts["Errors"]) == ("run_stream", [0])


def test_a_store_that_is_down_is_503_and_counts_as_an_error(stack):
    with moto().failing(outage):
        assert stack.get("/v1/balance").json()["error"]["code"] == "store_unavailable"
    assert total(stack.lambdas.log("Account"), "Errors") == 1


def test_refusals_use_the_envelope_whoever_makes_them(stack):
    replies = {
        "not_found": stack.get("/v1/nothing"),
        "method_not_allowed": stack.get("/v1/tools/fetch"),
        "payload_too_large": stack.post("/v1/tools/fetch", {"url": "x" * 6_000_000}),
    }
    assert [reply.json()["error"]["code"] for reply in replies.values()] == list(replies)
    assert [reply.status_code for reply in replies.values()] == [404, 405, 413]


def test_cors_is_turned_on_by_its_parameter(stack):
    asking = {"origin": ORIGIN, "access-control-request-method": "POST"}
    reply = stack.request("OPTIONS", "/v1/tools/fetch", headers=asking)
    assert reply.headers["access-control-allow-origin"] == ORIGIN


def test_a_secret_comes_from_secrets_manager_and_is_cached(stack):
    secret = "admin-" + "s" * 30
    name = f"{stack.template.name}/ADMIN_KEY"
    moto().client("secretsmanager").create_secret(Name=name, SecretString=secret)
    with moto().recording() as calls:
        assert stack.get("/admin/v1/accounts/tester", key=secret).status_code == 200
        assert stack.get("/admin/v1/accounts/tester").status_code == 401
    assert [call.operation for call in calls].count("GetSecretValue") == 1


def test_the_scheduled_functions_take_the_events_of_their_schedules(stack):
    for name in ("Sweep", "IndexWriter"):
        for schedule in stack.template.functions[name]["Events"].values():
            event = json.loads(schedule["Properties"].get("Input", "{}"))
            with moto().recording() as calls:
                assert stack.lambdas.invoke(name, event) == {"Payload": None}
            assert any(call.caller.endswith(name) for call in calls)


def test_each_sample_event_reaches_its_route(stack):
    for sample in (ROOT / "infra/events").glob("*.json"):
        event = json.loads(sample.read_text())
        reply = stack.request(event["httpMethod"], event["path"], key="YOUR_KEY")
        assert "x-codai-trace-id" in reply.headers
        assert reply.status_code not in (404, 405)
