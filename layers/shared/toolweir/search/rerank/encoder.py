"""A cross-encoder on ONNX Runtime. Loading and scoring block."""

from pathlib import Path

import numpy
import onnxruntime  # type: ignore[import-untyped]
from tokenizers import Tokenizer, Truncation

from toolweir.settings.base import SettingsError
from toolweir.settings.index import RerankSettings

_USUAL_FILES = ("model.onnx", "onnx/model.onnx")
# No tokenizer gets near this, so cutting here spares work and loses nothing.
_CHARS_PER_TOKEN = 16


class CrossEncoder:
    def __init__(self, model: str, settings: RerankSettings) -> None:
        weights = _find(model, (settings.file,) if settings.file else _USUAL_FILES)
        tokenizer = Tokenizer.from_file(_find(model, ("tokenizer.json",)))
        tokenizer.padding = None
        tokenizer.truncation = Truncation(max_length=settings.max_tokens)
        self._tokenizer = tokenizer.compile()
        self._max_chars = _CHARS_PER_TOKEN * settings.max_tokens
        options = onnxruntime.SessionOptions()
        # Idle threads would otherwise spin, taking the processor from other requests.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        self._session = onnxruntime.InferenceSession(weights, options, ["CPUExecutionProvider"])
        self._inputs = [each.name for each in self._session.get_inputs()]

    def score(self, query: str, passage: str) -> float:
        """One pair at a time: on a CPU, padding a batch costs more than batching saves."""
        pair = [
            text[: self._max_chars].encode(errors="replace").decode() for text in (query, passage)
        ]
        encoding = self._tokenizer.encode(pair, encode_special_tokens=True)
        known = {
            "input_ids": encoding.ids,
            "attention_mask": encoding.attention_mask,
            "token_type_ids": encoding.type_ids,
        }
        inputs = {name: numpy.array([known[name]], numpy.int64) for name in self._inputs}
        return float(self._session.run(None, inputs)[0].item())


def _find(model: str, names: tuple[str, ...]) -> Path:
    folder = Path(model).expanduser()
    if folder.is_dir() or model.startswith(("/", ".", "~")):
        found = next((folder / name for name in names if (folder / name).is_file()), None)
    else:
        found = _download(model, names)
    if found is None:
        raise SettingsError(f"search.rerank.model: could not get {' or '.join(names)} from {model}")
    return found


def _download(model: str, names: tuple[str, ...]) -> Path | None:
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import EntryNotFoundError

    for name in names:
        try:
            return Path(hf_hub_download(model, name))
        except EntryNotFoundError:
            continue
    return None
