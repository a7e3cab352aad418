"""Exports a cross-encoder that has no ONNX file to a folder that `search.rerank.model` can name.

    python -m benchmarks.export_reranker cross-encoder/ms-marco-MiniLM-L6-v2 FOLDER

Needs torch, transformers and onnxscript, which toolweir itself does not.
"""

import argparse
from pathlib import Path

import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer


def export(name: str, folder: Path) -> None:
    tokenizer = AutoTokenizer.from_pretrained(name)
    model = AutoModelForSequenceClassification.from_pretrained(name, attn_implementation="eager")
    example = dict(
        tokenizer(["a query"] * 2, ["a passage", "a longer one"], padding=True, return_tensors="pt")
    )
    any_size = dict.fromkeys((0, 1), torch.export.Dim.DYNAMIC)
    tokenizer.save_pretrained(folder)
    torch.onnx.export(
        model.eval(),
        kwargs=example,
        f=folder / "model.onnx",
        output_names=["logits"],
        dynamic_shapes=dict.fromkeys(example, any_size),
        external_data=False,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Export a cross-encoder to ONNX.")
    parser.add_argument("model")
    parser.add_argument("folder", type=Path)
    arguments = parser.parse_args()
    export(arguments.model, arguments.folder)
