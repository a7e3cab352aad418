"""Starting each server in a process of its own, and reading what it uses."""

import json
import os
import socket
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import psutil

from benchmarks.side_by_side.isolation import is_isolated
from benchmarks.side_by_side.upstream import MODEL
from tests.support.gateways import Operator
from tests.support.servers import free_port, wait_until

HERE = Path(__file__).parent
LITELLM = HERE.parents[1] / ".tools/litellm"
ACCOUNT = "bench"
# Every limit is counted, and none is reached.
ROOMY = {
    "limits": {"in_flight": 10_000},
    "billing": {"daily_cap_usd": 10**6, "gateway_daily_cap_usd": 10**6},
}
# LiteLLM would otherwise download each of these. This version has no telemetry to turn off.
_LITELLM_LOCAL_FILES = (
    "MODEL_COST_MAP",
    "ANTHROPIC_BETA_HEADERS",
    "AUTOROUTER_PRESETS",
    "BLOG_POSTS",
    "POLICY_TEMPLATES",
)


@dataclass(frozen=True)
class Program:
    """`start` takes the options that say where to listen."""

    start: Callable[..., subprocess.Popen[str]]
    key: str = "none"


@dataclass(frozen=True)
class Server:
    url: str
    key: str
    process: psutil.Process

    def cpu_seconds(self) -> float:
        """User and system time, of every thread and child."""
        return sum(sum(process.cpu_times()[:4]) for process in self._family())

    def resident_mb(self) -> float:
        return sum(process.memory_info().rss for process in self._family()) / 1e6

    def _family(self) -> list[psutil.Process]:
        return [self.process, *self.process.children(recursive=True)]


@contextmanager
def running(program: Program) -> Iterator[Server]:
    port = free_port()

    def listens() -> bool:
        assert process.poll() is None, f"{process.args} stopped"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with program.start("--host", "127.0.0.1", "--port", str(port)) as process:
        try:
            wait_until(listens, seconds=300)
            yield Server(f"http://127.0.0.1:{port}/v1", program.key, psutil.Process(process.pid))
        finally:
            process.terminate()


def on_uvicorn(module: str, **environment: str) -> Program:
    command = [sys.executable, "-m", "uvicorn", f"{__package__}.{module}:app"]
    options = ["--log-level=warning", "--lifespan=off", "--ws=none", "--timeout-keep-alive=75"]
    options += ["--no-proxy-headers", "--no-server-header"]
    return Program(_starter([*command, *options], **environment))


def toolweir(operator: Operator) -> Program:
    """With a key whose account has credit, so that every call is held, charged and recorded."""
    rates = ("--per-minute", 10**6, "--per-hour", 10**6)
    key = operator.run("keys", "create", "--account", ACCOUNT, *rates).stdout.strip()
    operator.json("accounts", "credit", ACCOUNT, 100_000)
    return Program(lambda *where: operator.start("serve", *where, stdout=subprocess.DEVNULL), key)


def ledger_rows(operator: Operator) -> int:
    """The charges; fails unless they add up to the balance."""
    (audit,) = operator.json("ledger", "verify", "--account", ACCOUNT)["accounts"]
    return int(audit["rows"]) - 1


def litellm(folder: Path, upstream_url: str) -> Program:
    """With its master key alone: its other keys, budgets and spend log need PostgreSQL."""
    if not is_isolated():
        raise SystemExit("LiteLLM is started only where there is no network but loopback.")
    key = f"sk-{os.urandom(16).hex()}"
    model = {"model": f"openai/{MODEL}", "api_base": upstream_url, "api_key": "none"}
    settings = {
        "model_list": [{"model_name": MODEL, "litellm_params": model}],
        "general_settings": {"master_key": key},
    }
    path = folder / "litellm.yaml"
    path.write_text(json.dumps(settings))
    command = [LITELLM / "bin/litellm", "--config", path, "--keepalive_timeout", "75"]
    local = {f"LITELLM_LOCAL_{name}": "True" for name in _LITELLM_LOCAL_FILES}
    return Program(_starter(command, LITELLM_MODE="PRODUCTION", LITELLM_LOG="ERROR", **local), key)


def install_litellm() -> None:
    wanted, installed = HERE / "litellm.txt", LITELLM / "installed.txt"
    if not installed.exists() or installed.read_text() != wanted.read_text():
        subprocess.run([sys.executable, "-m", "venv", "--clear", LITELLM], check=True)
        subprocess.run([LITELLM / "bin/pip", "install", "--quiet", "-r", wanted], check=True)
        installed.write_text(wanted.read_text())


def _starter(command: list[str | Path], **environment: str) -> Callable[..., subprocess.Popen[str]]:
    return lambda *where: subprocess.Popen(
        [*command, *where], env=environment, stdout=subprocess.DEVNULL, text=True
    )
