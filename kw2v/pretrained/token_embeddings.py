"""A Hugging Face model's tokenizer and token embeddings. No code of the model is run."""

import itertools
import json
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from kw2v.arrays import Float32Array, compute_offsets
from kw2v.pretrained.huggingface import ModelFiles, wrap_read_errors
from kw2v.ragged import RaggedIndices

if TYPE_CHECKING:
    from tokenizers import CompiledTokenizer

TOKENIZER_FILE = "tokenizer.json"
WEIGHTS_FILE = "model.safetensors"
_EMBEDDING_TENSOR_SUFFIXES = (
    "word_embeddings.weight",
    "wte.weight",
    "shared.weight",
    "embed_tokens.weight",
    "embeddings",
    "embedding.weight",
)


def load_tokenizer(
    files: ModelFiles, max_tokens: int | None = None, truncation_side: str = "right"
) -> tuple[CompiledTokenizer, int | None]:
    """Return the tokenizer, without padding and with truncation at `max_tokens`, and the id of its unknown token."""
    import tokenizers

    truncation = max_tokens and {
        "direction": truncation_side.title(),
        "max_length": max_tokens,
        "strategy": "LongestFirst",
        "stride": 0,
    }
    with wrap_read_errors(files.get_file(TOKENIZER_FILE)):
        config = files.read_json(TOKENIZER_FILE)
        config.update(padding=None, truncation=truncation)
        tokenizer = tokenizers.Tokenizer.from_str(json.dumps(config)).compile()
    unknown_token = config["model"].get("unk_token")
    return tokenizer, tokenizer.token_to_id(unknown_token) if unknown_token else config["model"].get("unk_id")


def read_token_embeddings(files: ModelFiles) -> Float32Array:
    """Return a model's input embeddings, with a row for each token id."""
    import ml_dtypes  # noqa: F401  Registers bfloat16 with NumPy.
    import safetensors

    path = files.get_file(WEIGHTS_FILE)
    with wrap_read_errors(path), safetensors.safe_open(path, "numpy") as file:
        tensor_names = file.keys()
        candidates = [name for suffix in _EMBEDDING_TENSOR_SUFFIXES for name in tensor_names if name.endswith(suffix)]
        if not candidates:
            raise ValueError("it has no token embeddings")
        embeddings = np.asarray(file.get_tensor(candidates[0]), np.float32)
        if "mapping" in tensor_names:  # A quantised model2vec model shares rows between tokens.
            embeddings = embeddings[file.get_tensor("mapping")]
        if "weights" in tensor_names:  # model2vec stores each token's scale separately.
            embeddings = embeddings * np.asarray(file.get_tensor("weights"), np.float32)[:, None]
        if embeddings.ndim != 2 or not np.isfinite(embeddings).all():
            raise ValueError("its token embeddings are not a matrix of finite numbers")
    return embeddings


def average_rows(
    embeddings: Float32Array, id_lists: Sequence[Sequence[int]], ignored_id: int | None = None
) -> Float32Array:
    """Return the mean of the `embeddings` of each list of token ids, without `ignored_id`, or zeros if none remains."""
    token_ids = np.fromiter(itertools.chain.from_iterable(id_lists), np.int32)
    offsets = compute_offsets(np.fromiter(map(len, id_lists), np.int64))
    keep_mask = token_ids != ignored_id
    kept_ids = RaggedIndices(token_ids[keep_mask], compute_offsets(keep_mask.view(np.uint8))[offsets])
    return kept_ids.compute_means(embeddings)
