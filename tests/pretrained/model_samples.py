"""Sentence models made of a few random token embeddings."""

import json

import numpy as np
import onnx
import safetensors.numpy
from onnx import TensorProto, helper, numpy_helper

POOLING_FILE = "1_Pooling/config.json"
TOKENS = "[UNK] [CLS] [SEP] sofa couch rain storm goal match bread cheese query".split()
EMBEDDINGS = np.random.default_rng(0).standard_normal((len(TOKENS), 32)).astype(np.float32)
EMBEDDINGS[1:3] /= 10
EMBEDDINGS[TOKENS.index("couch")] = EMBEDDINGS[TOKENS.index("sofa")]


def write_json(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content))


def write_tokenizer(directory):
    tokenizer = {
        "version": "1.0",
        "added_tokens": [
            {"id": token_id, "content": token, "special": True}
            | dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
            for token_id, token in enumerate(TOKENS[:3])
        ],
        "pre_tokenizer": {"type": "Whitespace"},
        "post_processor": {"type": "BertProcessing", "cls": ["[CLS]", 1], "sep": ["[SEP]", 2]},
        "model": {"type": "WordLevel", "vocab": dict(map(reversed, enumerate(TOKENS))), "unk_token": "[UNK]"},
    }
    write_json(directory / "tokenizer.json", tokenizer)


def write_static_model(directory, config=None, **tensors):
    write_tokenizer(directory)
    write_json(directory / "config.json", {"model_type": "model2vec", **(config or {})})
    safetensors.numpy.save_file({"embeddings": EMBEDDINGS, **tensors}, directory / "model.safetensors")
    return directory


def write_transformer(directory, settings=None, filename="onnx/model.onnx", quantize=False, **save_options):
    """Write an ONNX model whose hidden states are the token embeddings. A None in `settings` omits that file."""
    write_tokenizer(directory)
    defaults = {"config.json": {"model_type": "bert"}, POOLING_FILE: {"pooling_mode": "mean"}}
    for name, content in (defaults | (settings or {})).items():
        if content is not None:
            write_json(directory / name, content)
    quantization_nodes = [
        helper.make_node("DynamicQuantizeLinear", ["rows"], ["integers", "scale", "zero"]),
        helper.make_node("DequantizeLinear", ["integers", "scale", "zero"], ["last_hidden_state"]),
    ]
    graph = helper.make_graph(
        [
            helper.make_node("Gather", ["embeddings", "input_ids"], ["rows"]),
            *(quantization_nodes if quantize else [helper.make_node("Identity", ["rows"], ["last_hidden_state"])]),
        ],
        "encoder",
        [
            helper.make_tensor_value_info(name, TensorProto.INT64, ["batch", "length"])
            for name in ("input_ids", "attention_mask")
        ],
        [helper.make_tensor_value_info("last_hidden_state", TensorProto.FLOAT, ["batch", "length", 32])],
        [numpy_helper.from_array(EMBEDDINGS, "embeddings")],
    )
    (directory / filename).parent.mkdir(exist_ok=True)
    model = helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 17)])
    onnx.save(model, directory / filename, **save_options)
    return directory


def pool_tokens(tokens, reduce=np.mean, embeddings=EMBEDDINGS):
    vector = reduce(embeddings[list(map(TOKENS.index, tokens.split()))], axis=0)
    return vector / np.linalg.norm(vector)
