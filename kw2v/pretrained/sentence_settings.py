"""The settings that sentence-transformers saves with a model. Each is either applied or refused by name."""

import json
from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

import numpy as np

from kw2v.arrays import Float32Array, FloatArray
from kw2v.errors import Kw2vError, format_value
from kw2v.pretrained.huggingface import ModelFiles
from kw2v.storage.schema import JsonObject

MODULES_FILE = "modules.json"
POOLING_FILE = "1_Pooling/config.json"
ENCODER_FILE = "sentence_bert_config.json"
MODEL_SETTINGS_FILE = "config_sentence_transformers.json"
NO_TOKEN_LIMIT = 2**31

# Each reduces states of shape (texts, tokens, dim), without padding, to (texts, dim). `positions` count from 1.
_POOLING_FUNCTIONS: dict[str, Callable[[Float32Array, Float32Array], FloatArray]] = {
    "cls": lambda states, positions: states[:, 0],
    "max": lambda states, positions: states.max(axis=1),
    "mean": lambda states, positions: states.mean(axis=1),
    "mean_sqrt_len_tokens": lambda states, positions: states.sum(axis=1) / len(positions) ** 0.5,
    "weightedmean": lambda states, positions: positions @ states / positions.sum(),
    "lasttoken": lambda states, positions: states[:, -1],
}
# Older releases store a flag for each mode, and concatenate the modes in this order.
_POOLING_FLAGS = {
    "pooling_mode_cls_token": "cls",
    "pooling_mode_max_tokens": "max",
    "pooling_mode_mean_tokens": "mean",
    "pooling_mode_mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "pooling_mode_weightedmean_tokens": "weightedmean",
    "pooling_mode_lasttoken": "lasttoken",
}
_POOLING_KEYS = ("pooling_mode", "include_prompt", "embedding_dimension", "word_embedding_dimension", *_POOLING_FLAGS)
_ENCODER_KEYS = ("max_seq_length", "do_lower_case", "unpad_inputs")
_MODEL_KEYS = ("prompts", "default_prompt_name", "truncate_dim", "similarity_fn_name", "__version__")
# Any key outside those lists must be empty, or have this value.
_REQUIRED_VALUES: Mapping[str, object] = {
    "model_type": "SentenceTransformer",
    "transformer_task": "feature-extraction",
    "modality_config": {"text": {"method": "forward", "method_output_name": "last_hidden_state"}},
    "module_output_name": "token_embeddings",
}


class SentenceSettings(NamedTuple):
    max_tokens: int = NO_TOKEN_LIMIT
    truncation_side: str = "right"
    lowercases: bool = False
    query_prompt: str = ""
    document_prompt: str = ""
    truncate_dim: int | None = None


class Pooling(NamedTuple):
    modes: list[str]
    includes_prompt: bool

    def reduce_states(self, states: Float32Array, start: int) -> Float32Array:
        """Pool each text's token states from the index `start` on, and concatenate the modes."""
        positions = np.arange(start, states.shape[1], dtype=np.float32) + 1
        return np.hstack(
            [_POOLING_FUNCTIONS[mode](states[:, start:], positions) for mode in self.modes], dtype=np.float32
        )


def make_unsupported_error(files: ModelFiles, feature: str) -> Kw2vError:
    return Kw2vError(f"{files.location} has {feature}, which kw2v does not support. Choose another `sentence_model`.")


def _read_supported_keys(files: ModelFiles, filename: str, supported_keys: Collection[str]) -> JsonObject:
    values = files.read_json(filename)
    for key, value in values.items():
        if key not in supported_keys and value and value != _REQUIRED_VALUES.get(key):
            raise make_unsupported_error(files, f"the setting {key}={format_value(value, 80)} in {filename}")
    return values


def read_module_paths(files: ModelFiles, supported_types: Collection[str]) -> dict[str, str]:
    """Return the directory of each module in modules.json, by its class name."""
    path = files.find_file(MODULES_FILE)
    module_paths = {}
    for module in json.loads(path.read_bytes()) if path else ():
        class_name = module["type"].rpartition(".")[2]
        if class_name not in supported_types or not module["type"].startswith("sentence_transformers."):
            raise make_unsupported_error(files, f"the module {format_value(module['type'], 100)}")
        module_paths[class_name] = module["path"]
    return module_paths


def read_pooling(files: ModelFiles, module_paths: Mapping[str, str]) -> Pooling | None:
    """Return the pooling settings, or None if the model has none."""
    filename = f"{module_paths.get('Pooling', '1_Pooling')}/config.json"
    if not (files.get_file(filename) if "Pooling" in module_paths else files.find_file(filename)):
        return None
    values = _read_supported_keys(files, filename, _POOLING_KEYS)
    modes = values.get("pooling_mode") or [mode for key, mode in _POOLING_FLAGS.items() if values.get(key)] or "mean"
    modes = [modes] if isinstance(modes, str) else modes
    if not _POOLING_FUNCTIONS.keys() >= set(modes):
        raise make_unsupported_error(files, f"the setting pooling_mode={format_value(modes, 80)} in {filename}")
    return Pooling(modes, values.get("include_prompt", True))


def read_settings(files: ModelFiles, settings_files: ModelFiles) -> SentenceSettings:
    """Read the tokenizer's limits from `files`, and the sentence-transformers settings from `settings_files`."""
    encoder = _read_supported_keys(settings_files, ENCODER_FILE, _ENCODER_KEYS)
    model = _read_supported_keys(settings_files, MODEL_SETTINGS_FILE, _MODEL_KEYS)
    tokenizer = files.read_json("tokenizer_config.json")
    truncation = files.read_json("tokenizer.json").get("truncation") or {}
    limits = [tokenizer.get("model_max_length"), files.read_json("config.json").get("max_position_embeddings")]
    max_tokens = min(
        (limit for limit in limits if limit and 0 < limit < NO_TOKEN_LIMIT),
        default=truncation.get("max_length", NO_TOKEN_LIMIT),
    )
    prompts = model.get("prompts") or {}
    default_prompt = (model.get("default_prompt_name") and prompts[model["default_prompt_name"]]) or ""
    return SentenceSettings(
        max_tokens=encoder.get("max_seq_length") or max_tokens,
        truncation_side=tokenizer.get("truncation_side") or truncation.get("direction", "right"),
        lowercases=bool(encoder.get("do_lower_case")),
        query_prompt=prompts.get("query") or default_prompt,
        document_prompt=prompts.get("document") or prompts.get("passage") or prompts.get("corpus") or default_prompt,
        truncate_dim=model.get("truncate_dim"),
    )
