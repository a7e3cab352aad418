import sqlite3
from contextlib import closing

import pytest

from toolweir.store.base import FORMAT_VERSION, StoreUnavailable
from toolweir.store.sqlite import SqliteStore


def test_a_file_of_a_newer_format_is_refused(tmp_path):
    with closing(sqlite3.connect(tmp_path / "store.db")) as connection:
        connection.execute(f"PRAGMA user_version = {FORMAT_VERSION + 1}")
    with pytest.raises(StoreUnavailable, match="newer toolweir"):
        SqliteStore(tmp_path / "store.db")


def test_a_file_that_is_no_database_is_refused(tmp_path):
    (tmp_path / "store.db").write_text("notes to self\n" * 100)
    with pytest.raises(StoreUnavailable, match="not a database"):
        SqliteStore(tmp_path / "store.db")
