"""The store on SQLite, in WAL mode, safe to share between processes."""

import asyncio
import operator
import sqlite3
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import orjson

from toolweir.store.base import (
    FORMAT_VERSION,
    LAST,
    MAX_WRITES,
    PAGE_SIZE,
    Clock,
    ConditionFailed,
    Conditions,
    Delete,
    Exists,
    Item,
    ItemKey,
    Put,
    StoreUnavailable,
    Update,
    Write,
)

_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS items (
    partition TEXT NOT NULL, sort TEXT NOT NULL, attributes BLOB NOT NULL,
    expires_at REAL, body BLOB, UNIQUE (partition, sort));
CREATE INDEX IF NOT EXISTS items_by_expiry ON items (expires_at) WHERE expires_at IS NOT NULL;
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""
_LIVE = "(expires_at IS NULL OR expires_at > ?)"
_ONE = "partition = ? AND sort = ?"
_GET = f"SELECT attributes, expires_at, body FROM items WHERE {_ONE} AND {_LIVE}"
_PEEK = f"SELECT attributes, expires_at FROM items WHERE {_ONE} AND {_LIVE}"
_RANGE = (
    "SELECT sort, attributes, expires_at, body FROM items "
    f"WHERE partition = ? AND sort BETWEEN ? AND ? AND {_LIVE} ORDER BY sort {{}} LIMIT ?"
)
_PUT = "INSERT OR REPLACE INTO items VALUES (?, ?, ?, ?, ?)"
_SET = f"UPDATE items SET attributes = ? WHERE {_ONE}"
_SET_WITH_EXPIRY = f"UPDATE items SET attributes = ?, expires_at = ? WHERE {_ONE}"
_DELETE = f"DELETE FROM items WHERE {_ONE}"
_PURGE = "DELETE FROM items WHERE rowid IN (SELECT rowid FROM items WHERE expires_at <= ? LIMIT ?)"

_OPERATORS: dict[str, Callable[[Any, Any], bool]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<=": operator.le,
    ">=": operator.ge,
}
LOCK_WAIT_SECONDS = 10
_PURGE_EVERY_WRITES = 200


class SqliteStore:
    """Reads run on the event loop, as WAL readers never wait; writes run on one thread."""

    def __init__(self, path: Path, now: Clock = time.time) -> None:
        self.now = now
        self._writes_until_purge = 1
        self._writer_thread = ThreadPoolExecutor(1, thread_name_prefix="sqlite")
        with _as_unavailable():
            path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
            self._writer = _connect(path)
            _prepare(self._writer)
            self._reader = _connect(path)

    async def get(self, key: ItemKey) -> Item | None:
        with _as_unavailable():
            row = self._reader.execute(_GET, (*key, self.now())).fetchone()
        return Item(key, orjson.loads(row[0]), row[2], row[1]) if row else None

    async def range(
        self,
        partition: str,
        first: str = "",
        last: str = LAST,
        *,
        limit: int = PAGE_SIZE,
        newest_first: bool = False,
    ) -> list[Item]:
        query = _RANGE.format("DESC" if newest_first else "ASC")
        with _as_unavailable():
            rows = self._reader.execute(query, (partition, first, last, self.now(), limit))
            return [
                Item(ItemKey(partition, sort), orjson.loads(attributes), body, expires_at)
                for sort, attributes, expires_at, body in rows
            ]

    async def update(self, update: Update) -> Item:
        return (await self._submit([update]))[0]

    async def write(self, *writes: Write) -> None:
        if len(writes) > MAX_WRITES or len({write.key for write in writes}) < len(writes):
            raise ValueError(f"a transaction takes at most {MAX_WRITES} distinct items")
        await self._submit(writes)

    async def close(self) -> None:
        await asyncio.to_thread(self._writer_thread.shutdown)
        self._reader.close()
        self._writer.close()

    def _submit(self, writes: Sequence[Write]) -> asyncio.Future[list[Item]]:
        loop = asyncio.get_running_loop()
        return loop.run_in_executor(self._writer_thread, self._transact, writes)

    def _transact(self, writes: Sequence[Write]) -> list[Item]:
        """Returns the items that `Update`s left."""
        with _as_unavailable(), self._writer:
            self._writer.execute("BEGIN IMMEDIATE")
            now = self.now()
            pairs = [(write, self._peek(write, now)) for write in writes]
            if failed := {w.key: item for w, item in pairs if not _holds(w.when, item)}:
                raise ConditionFailed(failed)
            updated = [item for write, old in pairs if (item := self._apply(write, old))]
            self._purge_now_and_then(now)
            return updated

    def _peek(self, write: Write, now: float) -> Item | None:
        if not write.when and not isinstance(write, Update):
            return None
        row = self._writer.execute(_PEEK, (*write.key, now)).fetchone()
        return Item(write.key, orjson.loads(row[0]), None, row[1]) if row else None

    def _apply(self, write: Write, old: Item | None) -> Item | None:
        if isinstance(write, Update):
            return self._apply_update(write, old)
        if isinstance(write, Put):
            attributes = orjson.dumps(dict(write.attributes))
            self._writer.execute(_PUT, (*write.key, attributes, write.expires_at, write.body))
        elif isinstance(write, Delete):
            self._writer.execute(_DELETE, write.key)
        return None

    def _apply_update(self, update: Update, old: Item | None) -> Item:
        attributes = {**(old.attributes if old else {}), **update.set}
        for name, amount in update.add.items():
            attributes[name] = attributes.get(name, 0) + amount
        encoded = orjson.dumps(attributes)
        expires_at = update.expires_at
        if old is None:
            self._writer.execute(_PUT, (*update.key, encoded, expires_at, None))
        elif expires_at in (None, old.expires_at):
            expires_at = old.expires_at
            self._writer.execute(_SET, (encoded, *update.key))
        else:
            self._writer.execute(_SET_WITH_EXPIRY, (encoded, expires_at, *update.key))
        return Item(update.key, attributes, None, expires_at)

    def _purge_now_and_then(self, now: float) -> None:
        self._writes_until_purge -= 1
        if not self._writes_until_purge:
            self._writes_until_purge = _PURGE_EVERY_WRITES
            self._writer.execute(_PURGE, (now, 10 * _PURGE_EVERY_WRITES))


def _holds(conditions: Conditions, item: Item | None) -> bool:
    for condition in conditions:
        if isinstance(condition, Exists):
            if (item is not None) != condition.wanted:
                return False
            continue
        blank = type(condition.value)()
        actual = item.get(condition.name, blank) if item else blank
        if not _OPERATORS[condition.operator](actual, condition.value):
            return False
    return True


def _connect(path: Path) -> sqlite3.Connection:
    return sqlite3.connect(
        path, timeout=LOCK_WAIT_SECONDS, isolation_level=None, check_same_thread=False
    )


def _prepare(connection: sqlite3.Connection) -> None:
    (version,) = connection.execute("PRAGMA user_version").fetchone()
    if version > FORMAT_VERSION:
        raise StoreUnavailable(f"its format {version} needs a newer toolweir")
    if version == 0:
        connection.executescript(_SCHEMA)
    _enter_wal_mode(connection)
    # A commit survives the death of the process; only a power cut can lose the last ones.
    connection.execute("PRAGMA synchronous = NORMAL")
    # Purged prompts must not linger in free pages.
    connection.execute("PRAGMA secure_delete = ON")


def _enter_wal_mode(connection: sqlite3.Connection) -> None:
    """This pragma ignores the busy timeout, and first starts can race."""
    deadline = time.monotonic() + LOCK_WAIT_SECONDS
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.01)


@contextmanager
def _as_unavailable() -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        raise StoreUnavailable(str(error)) from error
    except OSError as error:
        raise StoreUnavailable(f"{error.strerror} (check TOOLWEIR_HOME)") from error
