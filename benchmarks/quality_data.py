"""Reading the labelled sets of a quality folder, and its scorer."""

import gzip
import importlib.util
import json
from pathlib import Path
from types import ModuleType
from typing import Any

Row = dict[str, Any]


def read_rows(path: Path) -> list[Row]:
    with path.open(encoding="utf-8") as lines:
        return [json.loads(line) for line in lines if line.strip()]


def read_pages(folder: Path) -> list[Row]:
    """A set's truth rows, each with its page's bytes as "body"."""
    return [
        row | {"body": gzip.decompress((folder / "pages" / f"{row['id']}.html.gz").read_bytes())}
        for row in read_rows(folder / "truth.jsonl")
    ]


def load_scorer(data: Path) -> ModuleType:
    spec = importlib.util.spec_from_file_location("score", data / "score.py")
    if not spec or not spec.loader:
        raise FileNotFoundError(data / "score.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
