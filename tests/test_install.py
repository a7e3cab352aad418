"""The package as a user gets it: in a fresh environment outside the checkout. Needs uv and git."""

import re
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tests.support.gateways import Operator
from tests.support.indexes import article
from tests.support.upstream import TOOLS_ON, calls, chat_body

pytestmark = [pytest.mark.full, pytest.mark.timeout(900)]
ROOT = Path(__file__).parents[1]
PACKAGES = (ROOT / "layers/shared/toolweir", ROOT / "functions/toolweir_functions")
CONSTRAINTS = ROOT / "constraints.txt"
PINNED_BUILD = ("--build-constraints", CONSTRAINTS)
PINNED = ("--constraints", CONSTRAINTS, *PINNED_BUILD)
COMMITTER = ("-c", "user.name=test", "-c", "user.email=test@example.invalid")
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


def installed(requirement, venv):
    subprocess.run(["uv", "venv", "-q", "--python", sys.executable, venv], check=True)
    command = ["uv", "pip", "install", "-q", "--python", venv, *PINNED, requirement]
    subprocess.run(command, cwd=venv, check=True)
    return venv


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Built from the source archive, so that a file missing from either is found out."""
    folder = tmp_path_factory.mktemp("dist")
    subprocess.run(["uv", "build", "-q", *PINNED_BUILD, "--out-dir", folder, ROOT], check=True)
    return next(folder.glob("*.whl"))


@pytest.fixture(scope="module")
def from_wheel(wheel, tmp_path_factory):
    return installed(wheel, tmp_path_factory.mktemp("wheel") / "venv")


@pytest.fixture(scope="module")
def from_git(tmp_path_factory):
    """From a new repository of the files as they are now, committed or not."""
    folder = tmp_path_factory.mktemp("git")
    repository = folder / "toolweir.git"
    subprocess.run(["git", "init", "-q", "--bare", repository], check=True)
    git = ["git", "--git-dir", repository, "--work-tree", ROOT, *COMMITTER]
    subprocess.run([*git, "add", "--all"], cwd=ROOT, check=True)
    subprocess.run([*git, "commit", "-q", "--no-gpg-sign", "-m", "Test"], cwd=ROOT, check=True)
    return installed(f"git+{repository.as_uri()}", folder / "venv")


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
        for file in (PACKAGES[0] / "api/console").iterdir():
            served = console if file.name == "index.html" else server.get(f"/console/{file.name}")
            assert served.text == file.read_text(encoding="utf-8")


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
