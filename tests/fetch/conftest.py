import pytest

from tests.support.network import FakeNetwork
from toolweir.fetch.service import Fetcher
from toolweir.settings.fetch import FetchSettings
from toolweir.store.sqlite import SqliteStore


@pytest.fixture
def network():
    return FakeNetwork()


@pytest.fixture
async def open_fetcher(tmp_path, clock, network):
    """Makes fetchers on one store and the fake network; keywords are `[fetch]` settings."""
    store = SqliteStore(tmp_path / "store.db", now=clock)
    opened = []

    def open_one(**settings):
        settings = FetchSettings(**settings)
        opened.append(Fetcher(settings, store, network.dialler(settings.allow)))
        return opened[-1]

    yield open_one
    for fetcher in opened:
        await fetcher.close()
    await store.close()


@pytest.fixture
def fetcher(open_fetcher, network, site):
    """Reaches `site` as news.example."""
    network.host("news.example", site.port)
    return open_fetcher()
