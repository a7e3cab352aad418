"""Downloads SmolLM2 (Hugging Face, Apache-2.0) and writes it as the GGUF file named."""

import json
import sys
from pathlib import Path

import gguf
import numpy as np
import safetensors
from huggingface_hub import hf_hub_download

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"


def downloaded(name):
    return Path(hf_hub_download(REPOSITORY, name)).read_bytes()


def add_shape(writer, config):
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])


def add_vocabulary(writer, config, tokenizer):
    numbers = tokenizer["model"]["vocab"]
    tokens = sorted(numbers, key=numbers.get)
    special = {token["content"] for token in tokenizer["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens]
    )
    writer.add_token_merges(tokenizer["model"]["merges"])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)


def add_weights(writer, config, tensors):
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    head_size = config["hidden_size"] // config["num_attention_heads"]
    for name, tensor in tensors:
        # numpy has no bfloat16, which is the upper half of a float32.
        halves = np.frombuffer(tensor["data"], np.uint16).reshape(tensor["shape"])
        weights = (halves.astype(np.uint32) << 16).view(np.float32)
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            # Transformers rotates a head's two halves together; llama.cpp rotates neighbours.
            by_half = weights.reshape(-1, 2, head_size // 2, config["hidden_size"])
            weights = by_half.swapaxes(1, 2).reshape(weights.shape)
        stored = weights if weights.ndim == 1 else weights.astype(np.float16)
        writer.add_tensor(names.get_name(name, try_suffixes=[".weight"]), stored)


def convert(path):
    config = json.loads(downloaded("config.json"))
    writer = gguf.GGUFWriter(path, "llama")
    add_shape(writer, config)
    add_vocabulary(writer, config, json.loads(downloaded("tokenizer.json")))
    add_weights(writer, config, safetensors.deserialize(downloaded("model.safetensors")))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    convert(sys.argv[1])
