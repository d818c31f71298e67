"""Saving and loading a classifier. kw2v reads `weights.npz`; `model.keras` and `saved_model/` are exports."""

import json
from collections import Counter
from pathlib import Path

import numpy as np

from kw2v.arrays import Array
from kw2v.files.paths import METADATA_FILE, PathLike
from kw2v.files.writing.atomic_write import DirectoryOutput
from kw2v.sentiment.config import ClassifierMetadata
from kw2v.sentiment.inference.predictor import Predictor
from kw2v.sentiment.inference.sentence_encoder import SentenceEncoder
from kw2v.storage.keras_file import open_weights
from kw2v.storage.model_directory import ModelDirectory, wrap_load_errors, write_metadata
from kw2v.storage.schema import SENTIMENT, JsonObject, deserialize, serialize, to_stored_keys
from kw2v.storage.vocabulary import build_word_vectors, serialize_vocabulary
from kw2v.text.special_tokens import FIRST_WORD_ID

_WEIGHTS_FILE = "weights.npz"
_VOCABULARY_FILE = "lexicon.json"
_KERAS_FILE = "model.keras"


def write_predictor(predictor: Predictor, output: DirectoryOutput, directory: Path, content: JsonObject) -> None:
    """Fill `directory`, the staging directory of `output`. `content` is added to the metadata."""
    vectors = predictor.vectors
    (directory / _VOCABULARY_FILE).write_text(json.dumps(serialize_vocabulary(vectors)), encoding="ascii")
    subword_arrays = {"subword_vectors": vectors.subwords.matrix} if vectors.subwords else {}
    arrays = {"vectors": vectors.matrix, **subword_arrays, **predictor.weights}
    np.savez(directory / _WEIGHTS_FILE, allow_pickle=False, **arrays)
    content = {"classes": predictor.classes.tolist(), **serialize(predictor.metadata), **content}
    write_metadata(directory, SENTIMENT, content)
    if not predictor.sentence_encoder:
        from kw2v.sentiment.network import export_keras_files

        export_keras_files(predictor, output, directory / _KERAS_FILE)


def _read_keras_weights(path: Path) -> dict[str, Array]:
    """Read the `model.keras` of format versions 1 and 2 into the arrays of `weights.npz`, without Keras."""
    arrays: dict[str, Array] = {}
    weight_counts: Counter[str] = Counter()
    with open_weights(path) as datasets:
        for dataset in sorted(datasets, key=lambda dataset: "backward_layer" in dataset.name):
            layer_name = "recurrent" if "/cell/" in dataset.name else dataset.parent.attrs["name"]
            arrays[f"{layer_name}/{weight_counts[layer_name]}"] = dataset[()]
            weight_counts[layer_name] += 1
    features = [arrays.pop(f"features/{index}") for index in range(weight_counts["features"])]
    *matrices, arrays["ngram_weights"], arrays["ngram_kernel"], arrays["bias"] = features
    arrays["vectors"] = matrices[0][FIRST_WORD_ID:]
    if len(matrices) > 1:
        arrays["subword_vectors"] = matrices[1]
    learned = sorted([arrays.pop("learned/0"), arrays.pop("learned/1")], key=np.ndim)
    arrays["learned/indices"], arrays["learned/embeddings"] = learned
    return arrays


def read_predictor(stored: ModelDirectory) -> Predictor:
    with wrap_load_errors(stored.path / METADATA_FILE):
        keys = to_stored_keys("ClassifierMetadata", ClassifierMetadata.__dataclass_fields__).keys()
        metadata = deserialize(ClassifierMetadata, {key: stored.metadata[key] for key in keys & stored.metadata})
        classes = np.array(stored.metadata["classes"]).reshape(metadata.config.class_count)
    is_legacy = stored.format_version < 3
    weights_path = stored.path / (_KERAS_FILE if is_legacy else _WEIGHTS_FILE)
    with wrap_load_errors(weights_path):
        if is_legacy:
            weights = _read_keras_weights(weights_path)
        else:
            with stored.verify_file(_WEIGHTS_FILE).open("rb") as file:
                weights = dict(np.load(file, allow_pickle=False))
    with wrap_load_errors(stored.path / _VOCABULARY_FILE):
        vocabulary = stored.read_json(_VOCABULARY_FILE)
        vectors = build_word_vectors(vocabulary, weights.pop("vectors"), lambda: weights.pop("subword_vectors"))
    sentence_encoder = SentenceEncoder(metadata.sentence_model) if metadata.sentence_model else None
    predictor = Predictor(classes, metadata, vectors, weights, sentence_encoder)
    with wrap_load_errors(stored.path / METADATA_FILE):
        # If the config does not match the weight shapes, this raises an error that names the metadata file.
        predictor.infer(["check the shapes"])
    return predictor


def load_predictor(path: PathLike) -> Predictor:
    return read_predictor(ModelDirectory.open(path, SENTIMENT))
