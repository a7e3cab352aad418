"""The package as a user gets it: in a fresh environment, away from the checkout. Needs uv."""

import re
import subprocess
import sys
import zipfile
from html.parser import HTMLParser
from pathlib import Path
from urllib.parse import urljoin

import httpx
import pytest

from tests.support.gateways import Operator
from tests.support.indexes import article
from tests.support.upstream import TOOLS_ON, calls, chat_body

pytestmark = [pytest.mark.full, pytest.mark.timeout(900)]
ROOT = Path(__file__).parents[1]
PACKAGES = (ROOT / "layers/shared/toolweir", ROOT / "functions/toolweir_functions")
# A module of the extra, the settings that call for it, and a command that needs it.
EXTRAS = {
    "browser": ("playwright", {}, ["doctor"]),
    "rerank": ("onnxruntime", {"rerank": {"model": "./reranker"}}, ["search", "bees"]),
    "ddgs": ("ddgs", {"sources": ["ddgs"]}, ["doctor"]),
    "google": ("google.auth", {"google": {"project": "p"}}, ["search", "bees", "--mode=google"]),
}


class Installed(Operator):
    """Runs the `toolweir` script of the environment `venv`."""

    def __init__(self, venv, folder, **settings):
        super().__init__(folder, **settings)
        self.environment.pop("PYTHONPATH", None)
        self._script = venv / "bin/toolweir"

    def start(self, *arguments, **options):
        command = [self._script, *map(str, arguments)]
        return subprocess.Popen(
            command, cwd=self.folder, env=self.environment, text=True, **options
        )


class Assets(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.addresses = []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        address = dict(attributes).get({"script": "src", "link": "href"}.get(tag))
        if address and not address.startswith("data:"):
            self.addresses.append(address)


def installed(requirement, venv):
    subprocess.run(["uv", "venv", "-q", "--python", sys.executable, venv], check=True)
    command = ["uv", "pip", "install", "-q", "--python", venv, requirement]
    subprocess.run(command, cwd=venv, check=True)
    return venv


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Built from the source archive, so that a file missing from either is found out."""
    folder = tmp_path_factory.mktemp("dist")
    subprocess.run(["uv", "build", "-q", "--out-dir", folder, ROOT], check=True)
    return next(folder.glob("*.whl"))


@pytest.fixture(scope="module")
def from_wheel(wheel, tmp_path_factory):
    return installed(wheel, tmp_path_factory.mktemp("wheel") / "venv")


@pytest.fixture(scope="module")
def from_git(tmp_path_factory):
    return installed(f"git+{ROOT.as_uri()}", tmp_path_factory.mktemp("git") / "venv")


def test_the_wheel_has_every_file_of_both_packages(wheel):
    expected = {
        path.relative_to(package.parent).as_posix()
        for package in PACKAGES
        for path in package.rglob("[!.]*")
        if path.is_file() and "__pycache__" not in path.parts
    }
    with zipfile.ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if ".dist-info/" not in name} == expected


@pytest.mark.parametrize("origin", ["from_wheel", "from_git"])
def test_serve_does_the_main_job(origin, request, tmp_path, site, upstream):
    settings = {"fetch": {"allow": [site.host]}, **upstream.settings()}
    operator = Installed(request.getfixturevalue(origin), tmp_path, **settings)
    url = site.page("/bees", article("bees"))
    upstream.play(calls(("browser_fetch", {"url": url})), f"See [bees]({url}).")
    assert operator.json("index", "add", url)["indexed"] == 1

    with operator.serving() as server:
        welcome = (line.strip() for line in server.process.stdout)
        server.key = next(line for line in welcome if line.startswith("codai_"))

        assert "explains bees" in server.post("/v1/tools/fetch", {"url": url}).json()["content"]
        found = server.post("/v1/tools/search", {"query": "bees"}).json()["results"]
        assert [result["url"] for result in found] == [url]
        chat = server.post("/v1/chat/completions", chat_body(url), headers=TOOLS_ON).json()
        (citation,) = chat["choices"][0]["message"]["annotations"]
        assert citation["url_citation"]["title"] == "All about bees"
        offered = server.post("/mcp", {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}).json()
        assert len(offered["result"]["tools"]) == 3

        console = server.get("/")
        assert console.headers["content-type"].startswith("text/html")
        assets = [urljoin(f"{server.url}/", address) for address in Assets(console.text).addresses]
        assert assets
        for asset in assets:
            assert asset.startswith(f"{server.url}/")
            assert httpx.get(asset).is_success


@pytest.mark.parametrize("extra", EXTRAS)
def test_a_missing_extra_says_how_to_install_it(extra, from_wheel, tmp_path):
    module, search, command = EXTRAS[extra]
    # With the extra there, the command would reach for the internet.
    importing = subprocess.run(
        [from_wheel / "bin/python", "-c", f"import {module}"], capture_output=True
    )
    assert b"ModuleNotFoundError" in importing.stderr

    done = Installed(from_wheel, tmp_path, search=search).run(*command)
    said = done.stdout + done.stderr
    assert "Traceback" not in said
    assert re.search(rf"install .*\[{extra}\]", said), said
    # The project is on no package index: the bare name could install someone else's code.
    assert not re.search(rf"toolweir\[{extra}\](?! @)", said), said
