"""Reads weights from a `.keras` archive without Keras, so that no layer is constructed and no stored code runs."""

import contextlib
import io
import json
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from kw2v.arrays import Float32Array
from kw2v.errors import format_value
from kw2v.storage.model_directory import ModelFileError, wrap_load_errors
from kw2v.storage.schema import JsonObject, from_stored_keys
from kw2v.storage.vocabulary import build_word_vectors
from kw2v.text.special_tokens import FIRST_WORD_ID
from kw2v.vectors.word_vectors import WordVectors

if TYPE_CHECKING:
    import h5py

_WEIGHTS_MEMBER = "model.weights.h5"


def get_weights_checksum(path: Path) -> str:
    """Return the CRC-32 of the weights file, as recorded in the zip directory of the `.keras` archive `path`."""
    with wrap_load_errors(path), zipfile.ZipFile(path) as archive:
        return f"{archive.getinfo(_WEIGHTS_MEMBER).CRC:08x}"


@contextlib.contextmanager
def open_weights(path: Path) -> Iterator[list[h5py.Dataset]]:
    """Yield the datasets of the archive's weights, in the order of their names."""
    import h5py

    datasets = []

    def collect_dataset(_: str, h5_object: h5py.HLObject) -> None:
        # Skip external and virtual datasets, which read other files. `visititems` follows no soft or external link.
        if isinstance(h5_object, h5py.Dataset) and not (h5_object.external or h5_object.is_virtual):
            datasets.append(h5_object)

    with wrap_load_errors(path), zipfile.ZipFile(path) as archive:
        weights_file = io.BytesIO(archive.read(_WEIGHTS_MEMBER))  # Verifies the member's CRC-32.
        with h5py.File(weights_file, "r") as file:
            file.visititems(collect_dataset)
            yield datasets


def read_weights(path: Path, shapes: Mapping[tuple[str, int], tuple[int, int]]) -> list[Float32Array]:
    """Return the weight of each (layer name, weight index) in `shapes`, which must have that shape."""
    weights = []
    with open_weights(path) as datasets:
        datasets_by_key = {
            (h5_object.parent.attrs.get("name"), h5_object.name.rpartition("/")[2]): h5_object for h5_object in datasets
        }
        for (layer_name, index), shape in shapes.items():
            dataset = datasets_by_key.get((layer_name, str(index)))
            if dataset is None or dataset.shape != shape:
                raise ModelFileError(
                    f"{path} does not match the vocabulary: expected a layer {format_value(layer_name)} with "
                    f"weights of shape {shape}, got {'no such layer' if dataset is None else dataset.shape}."
                )
            weights.append(np.asarray(dataset, np.float32))
    return weights


def _iter_text_encoder_configs(node: object) -> Iterator[JsonObject]:
    if isinstance(node, dict) and node.get("registered_name") == "kw2v>TextEncoder":
        yield from_stored_keys("TextEncoder", node["config"])
    elif isinstance(node, dict | list):
        for child in node.values() if isinstance(node, dict) else node:
            yield from _iter_text_encoder_configs(child)


def read_text_encoder(path: Path) -> WordVectors | None:
    """Return the vectors of the model's `TextEncoder` layer, or None unless it has exactly one."""
    with wrap_load_errors(path), zipfile.ZipFile(path) as archive:
        configs = {
            config["name"]: config for config in _iter_text_encoder_configs(json.loads(archive.read("config.json")))
        }
        if len(configs) != 1:
            return None
        ((layer_name, config),) = configs.items()
        vocabulary = json.loads(config["vocabulary"])
        row_counts = filter(None, (FIRST_WORD_ID + len(vocabulary["words"]), len(vocabulary["ngrams"])))
        shapes = {(layer_name, index): (row_count, config["dim"]) for index, row_count in enumerate(row_counts)}
        weights = read_weights(path, shapes)
        return build_word_vectors(vocabulary, weights[0][FIRST_WORD_ID:], lambda: weights[1])
