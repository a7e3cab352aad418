import asyncio
import sqlite3
from contextlib import closing

import pytest

from toolweir.store.base import FORMAT_VERSION, ItemKey, Put, StoreUnavailable, Update
from toolweir.store.sqlite import SqliteStore

KEY = ItemKey("counter")


@pytest.fixture
async def opened(tmp_path):
    """A store past its first write, and another process's connection to the same file."""
    store = SqliteStore(tmp_path / "store.db")
    await store.write(Put(KEY, {"n": 0}))
    with closing(sqlite3.connect(tmp_path / "store.db", isolation_level=None)) as other:
        yield store, other
    await store.close()


def test_a_file_of_a_newer_format_is_refused(tmp_path):
    with closing(sqlite3.connect(tmp_path / "store.db")) as connection:
        connection.execute(f"PRAGMA user_version = {FORMAT_VERSION + 1}")
    with pytest.raises(StoreUnavailable, match="newer toolweir"):
        SqliteStore(tmp_path / "store.db")


def test_a_file_that_is_no_database_is_refused(tmp_path):
    (tmp_path / "store.db").write_text("notes to self\n" * 100)
    with pytest.raises(StoreUnavailable, match="not a database"):
        SqliteStore(tmp_path / "store.db")


async def test_writes_wait_for_anothers_lock_in_order_while_the_loop_goes_on(opened):
    store, other = opened
    other.execute("BEGIN IMMEDIATE")
    adding = [asyncio.create_task(store.update(Update(KEY, add={"n": 1}))) for _ in range(3)]
    await asyncio.sleep(0.05)
    assert (await store.get(KEY))["n"] == 0
    assert not any(task.done() for task in adding)

    other.execute("COMMIT")
    assert [item["n"] for item in await asyncio.gather(*adding)] == [1, 2, 3]


async def test_a_cancelled_write_does_not_land_after_a_later_one(opened):
    store, other = opened
    other.execute("BEGIN IMMEDIATE")
    earlier = asyncio.create_task(store.write(Put(KEY, {"n": 1})))
    await asyncio.sleep(0.05)
    earlier.cancel()
    other.execute("COMMIT")
    await store.write(Put(KEY, {"n": 2}))
    await store.close()
    assert other.execute("SELECT attributes FROM items").fetchall() == [(b'{"n":2}',)]


async def test_a_write_that_fails_half_way_leaves_nothing_and_frees_the_lock(opened):
    store, other = opened
    with pytest.raises(TypeError):
        await store.write(Put(KEY, {"n": 1}), Put(ItemKey("other"), {"n": object()}))
    other.execute("BEGIN IMMEDIATE")
    assert (await store.get(KEY))["n"] == 0


async def test_small_writes_alone_purge_what_expired_and_keep_the_log_short(opened, tmp_path):
    store, other = opened
    await store.write(Put(ItemKey("old"), expires_at=1))
    log_bytes = []
    for _ in range(3):
        for _ in range(1000):
            await store.update(Update(KEY, add={"n": 1}))
        log_bytes.append((tmp_path / "store.db-wal").stat().st_size)
    assert len(set(log_bytes)) == 1
    assert other.execute("SELECT attributes FROM items").fetchall() == [(b'{"n":3000}',)]
