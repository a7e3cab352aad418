"""`python -m tests.console.screenshot` takes the README's picture."""

import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

from playwright.sync_api import expect

from tests.console import scene
from tests.console.driving import ask, chromium, connect
from tests.support.browsers import LoopbackDialler
from tests.support.gateways import running_gateway
from tests.support.servers import Site
from tests.support.upstream import Upstream
from toolweir.fetch.service import Fetcher

PICTURE = Path(__file__).parents[2] / "docs/console.png"


@contextmanager
def staged_gateway():
    with ExitStack() as stack:
        home = stack.enter_context(tempfile.TemporaryDirectory())
        site = stack.enter_context(Site().running())
        upstream = stack.enter_context(Upstream().running())
        names = {scene.host_of(name): ["127.0.0.1"] for name in scene.FACTS}
        allow = [site.host, *(f"{name}:{site.port}" for name in names)]
        settings = upstream.settings(model="scripted-model")
        settings |= {"fetch": {"allow": allow}, "search": scene.searching(site)}
        running = stack.enter_context(running_gateway(home, **settings))
        gateway, dialler = running.gateway, LoopbackDialler(allow, names)
        gateway.fetcher = Fetcher(gateway.settings.fetch, gateway.store, dialler)
        stack.callback(lambda: running.call(gateway.fetcher.close()))
        scene.stage(upstream, site, named=True)
        yield running


def main():
    with staged_gateway() as gateway, chromium() as browser:
        page = browser.new_page(viewport={"width": 1060, "height": 790})
        page.goto(gateway.url)
        connect(page, gateway.new_key("demo"))
        page.get_by_label("Ceiling").fill("0.25")
        reply = ask(page, scene.QUESTION)
        expect(reply.get_by_text("2 tool calls")).to_have_count(3)
        page.get_by_label("Message").blur()
        page.mouse.move(0, 0)
        page.screenshot(path=PICTURE)


if __name__ == "__main__":
    main()
