"""Pretrained models that embed whole texts: static token embeddings, and ONNX transformers.

Only a model's tokenizer, weights and JSON settings are read, and none of its code.
"""

import abc
import contextlib
import functools
import hashlib
import itertools
import json
import os
import re
import unicodedata
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import override

import numpy as np

from kw2v.arrays import Float32Array
from kw2v.errors import Kw2vError, format_value
from kw2v.files.paths import PathLike, is_path
from kw2v.pretrained import sentence_settings
from kw2v.pretrained.huggingface import (
    REPOSITORY_PATTERN,
    HubAccessError,
    HubFiles,
    ModelFiles,
    parse_hub_name,
    wrap_read_errors,
)
from kw2v.pretrained.onnx_graph import OnnxGraph
from kw2v.pretrained.sentence_settings import (
    ENCODER_FILE,
    MODEL_SETTINGS_FILE,
    MODULES_FILE,
    POOLING_FILE,
    Pooling,
    SentenceSettings,
)
from kw2v.pretrained.token_embeddings import (
    TOKENIZER_FILE,
    WEIGHTS_FILE,
    average_rows,
    load_tokenizer,
    read_token_embeddings,
)
from kw2v.storage.checksums import compute_checksum
from kw2v.vectors.neighbours import l2_normalize

type SentenceModelLike = SentenceModel | PathLike

_ALIASES = {
    "english": "hf:minishlab/potion-base-8M",
    "multilingual": "hf:minishlab/potion-multilingual-128M",
    "transformer": "hf:Xenova/all-MiniLM-L6-v2",
}
_CONFIG_FILE = "config.json"
# In order of preference. Quantized weights are used if the model has no others.
_ONNX_FILES = ("onnx/model.onnx", "model.onnx", "onnx/model_quantized.onnx", "model_quantized.onnx")
_TRANSFORMER_MODULES = ("Transformer", "Pooling", "Normalize")
_MODEL2VEC_MAX_TOKENS = 512  # The default of model2vec.
_MAX_CHARACTERS_PER_TOKEN = 16  # Longer texts are truncated first, to bound tokenization time.
_TEXT_BATCH_SIZE = 8192


def _count_characters(text: str) -> int:
    """Count the characters other than white space. NFKC makes the count independent of a tokenizer's normal form."""
    return sum(map(len, unicodedata.normalize("NFKC", text).split()))


def _compute_fingerprint(paths: Iterable[Path], max_tokens: int) -> str:
    return hashlib.sha256(json.dumps([list(map(compute_checksum, paths)), max_tokens]).encode()).hexdigest()[:32]


@dataclass(frozen=True)
class SentenceModelReference:
    """What a saved model stores, to load the same sentence model again."""

    name: str
    fingerprint: str
    revisions: dict[str, str] = field(default_factory=dict)  # The commit hash of each hub repository that was read.

    def load_model(self, threads: int = -1) -> SentenceModel:
        """Load the recorded revisions, and raise `Kw2vError` if the files differ from the recorded ones."""
        model = load_sentence_model(self.name, threads, self.revisions)
        if self.fingerprint != model.fingerprint and self.fingerprint not in model.compute_format_3_fingerprints():
            raise Kw2vError(
                f"The sentence model {format_value(self.name, 200)} has changed since the model that uses it was "
                "saved. Restore it, or train again."
            )
        return model


class SentenceModel(abc.ABC):
    """A model that maps texts to unit vectors."""

    is_transformer = False

    def __init__(
        self, name: str, sources: Sequence[ModelFiles], weights_path: Path, settings: SentenceSettings
    ) -> None:
        """`sources` starts with the model's own files, and may end with those that its settings came from."""
        self.name = name
        self._sources = list(dict.fromkeys(sources))
        self._weights_path = weights_path
        self._settings = settings
        self._tokenizer, self._unknown_id = load_tokenizer(sources[0], settings.max_tokens, settings.truncation_side)

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.name}>"

    @functools.cached_property
    def dim(self) -> int:
        """The number of dimensions."""
        with wrap_read_errors(self.name):
            return len(next(self._encode_ids(self._tokenize_texts(["a"]), ""))[1][0, : self._settings.truncate_dim])

    @functools.cached_property
    def fingerprint(self) -> str:
        """A digest of every file that was read, which is the same on every machine."""
        paths = (path for files in self._sources for _, path in sorted(files.paths.items()))
        return _compute_fingerprint(paths, self._settings.max_tokens)

    def compute_format_3_fingerprints(self) -> list[str]:
        """Return the values that format 3 may store. It included a settings file only if that had been downloaded."""
        files = self._sources[0]
        paths = [self._weights_path, files.paths[TOKENIZER_FILE]]
        settings_filenames = MODULES_FILE, POOLING_FILE, ENCODER_FILE, MODEL_SETTINGS_FILE
        settings_paths = filter(Path.is_file, (paths[1].parent / filename for filename in settings_filenames))
        limits = {
            self._settings.max_tokens,
            (files.read_json(TOKENIZER_FILE).get("truncation") or {}).get("max_length", 512),
        }
        variants = itertools.product([paths, [*paths, *settings_paths]], limits)
        return list(itertools.starmap(_compute_fingerprint, variants))

    @property
    def reference(self) -> SentenceModelReference:
        revisions = {files.location: files.revision for files in self._sources if files.revision}
        return SentenceModelReference(self.name, self.fingerprint, revisions)

    def _tokenize_texts(self, texts: Iterable[str], prompt: str = "") -> list[list[int]]:
        max_length = self._settings.max_tokens * _MAX_CHARACTERS_PER_TOKEN
        kept = slice(max_length) if self._settings.truncation_side.lower() == "right" else slice(-max_length, None)
        inputs = [(prompt + text[kept]).encode(errors="replace").decode() for text in texts]
        inputs = list(map(str.lower, inputs)) if self._settings.lowercases else inputs
        return [
            encoding.ids for encoding in self._tokenizer.encode_batch(inputs, add_special_tokens=self.is_transformer)
        ]

    @abc.abstractmethod
    def _encode_ids(self, id_lists: list[list[int]], prompt: str) -> Iterator[tuple[list[int], Float32Array]]:
        """Yield groups of indices into `id_lists`, with their embeddings. Each list starts with the ids of `prompt`."""

    def encode(self, texts: Sequence[str], verbose: bool = False, *, is_query: bool = False) -> Float32Array:
        """Return a unit row for each of the `texts`, or zeros for a blank one. `verbose` shows a progress bar.

        `is_query` selects the model's query prompt, if it has one.
        """
        from tqdm import tqdm

        embeddings = np.zeros((len(texts), self.dim), np.float32)
        rows = [row for row, text in enumerate(texts) if text.strip()]
        prompt = self._settings.query_prompt if is_query else self._settings.document_prompt
        with (
            tqdm(total=len(rows), desc="Embedding", unit="text", delay=1, leave=False, disable=not verbose) as bar,
            wrap_read_errors(self.name),
        ):
            for batch_rows in itertools.batched(rows, _TEXT_BATCH_SIZE, strict=False):
                id_lists = self._tokenize_texts((texts[row] for row in batch_rows), prompt)
                for indices, vectors in self._encode_ids(id_lists, prompt):
                    embeddings[[batch_rows[index] for index in indices]] = l2_normalize(vectors[:, : self.dim])
                    bar.update(len(indices))
        return embeddings

    def compute_coverage(self, texts: Sequence[str]) -> Float32Array:
        """Return the fraction of each text's characters, apart from white space, that its embedding depends on.

        The others are beyond the token limit, unknown to the tokenizer, or dropped by it. A blank text gives 0.
        """
        prompt = self._settings.document_prompt
        known_texts = (
            self._tokenizer.decode([token_id for token_id in token_ids if token_id != self._unknown_id])
            for token_ids in self._tokenize_texts(texts, prompt)
        )
        known_counts = np.fromiter(map(_count_characters, known_texts), np.float32) - _count_characters(prompt)
        return np.clip(known_counts / np.fromiter(map(_count_characters, texts), np.float32).clip(1), 0, 1)


class StaticModel(SentenceModel):
    """The mean of a text's token embeddings, as model2vec or sentence-transformers' `StaticEmbedding` computes it."""

    def __init__(self, name: str, files: ModelFiles) -> None:
        config = files.read_json(_CONFIG_FILE)
        is_model2vec = config or not sentence_settings.read_module_paths(files, ("StaticEmbedding", "Normalize"))
        if is_model2vec:
            settings = SentenceSettings(
                config.get("max_length", _MODEL2VEC_MAX_TOKENS) or sentence_settings.NO_TOKEN_LIMIT
            )
        else:
            settings = sentence_settings.read_settings(files, files)
        super().__init__(name, [files], files.get_file(WEIGHTS_FILE), settings)
        self._embeddings = read_token_embeddings(files)
        self._ignored_id = self._unknown_id if is_model2vec else None

    @override
    def _encode_ids(self, id_lists: list[list[int]], prompt: str) -> Iterator[tuple[list[int], Float32Array]]:
        yield list(range(len(id_lists))), average_rows(self._embeddings, id_lists, self._ignored_id)


class TransformerModel(SentenceModel):
    """An ONNX encoder, with the sentence-transformers settings in `settings_files`."""

    is_transformer = True

    def __init__(
        self, name: str, files: ModelFiles, settings_files: ModelFiles, onnx_filename: str, threads: int
    ) -> None:
        settings = sentence_settings.read_settings(files, settings_files)
        super().__init__(name, [files, settings_files], files.get_file(onnx_filename), settings)
        self._graph = OnnxGraph(files, onnx_filename, threads)
        self._pooling = self._read_pooling(settings_files)

    def _read_pooling(self, files: ModelFiles) -> Pooling | None:
        """Return the pooling to apply to the graph's output, or None if the graph itself pools."""
        if self._graph.output.name == "logits":
            raise sentence_settings.make_unsupported_error(self._sources[0], "the output logits instead of embeddings")
        has_all_modules = self._graph.output.name == "sentence_embedding"
        is_pooled = has_all_modules or len(self._graph.output.shape) == 2
        module_paths = {} if has_all_modules else sentence_settings.read_module_paths(files, _TRANSFORMER_MODULES)
        pooling = sentence_settings.read_pooling(files, module_paths)
        has_prompt = self._settings.query_prompt or self._settings.document_prompt
        if is_pooled and has_prompt and pooling and not pooling.includes_prompt:
            raise sentence_settings.make_unsupported_error(files, "include_prompt=false for a graph that pools")
        if not (is_pooled or pooling):
            warnings.warn(
                f"{files.location} has no {POOLING_FILE}, so its tokens are averaged, as in sentence-transformers. "
                "If it is a conversion, copy the JSON settings of the original model into its directory.",
                stacklevel=2,
            )
        return None if is_pooled else pooling or Pooling(["mean"], includes_prompt=True)

    @override
    def _encode_ids(self, id_lists: list[list[int]], prompt: str) -> Iterator[tuple[list[int], Float32Array]]:
        start = 0
        if prompt and self._pooling and not self._pooling.includes_prompt:
            # The prompt's ids include a leading special token, such as [CLS], but not a trailing one.
            prompt_ids = self._tokenize_texts([prompt])[0]
            start = len(prompt_ids) - (prompt_ids[-1] in self._tokenizer.added_tokens)
        # Batch the texts by token count, so that no padding is needed. A text without tokens to pool stays zero.
        by_length = sorted((len(ids), index) for index, ids in enumerate(id_lists) if len(ids) > start)
        for length, group in itertools.groupby(by_length, lambda pair: pair[0]):
            for batch in itertools.batched(group, max(1, self._graph.batch_tokens // length), strict=False):
                indices = [index for _, index in batch]
                states = self._graph.run(np.array([id_lists[index] for index in indices], np.int64))
                yield indices, self._pooling.reduce_states(states, start) if self._pooling else states


def _find_settings_files(files: ModelFiles, revisions: Mapping[str, str]) -> ModelFiles:
    """An ONNX conversion on the hub often omits the settings, but names the model that it was converted from."""
    original = str(files.read_json(_CONFIG_FILE).get("_name_or_path"))
    has_settings = files.find_file(POOLING_FILE) or files.find_file(MODULES_FILE)
    if isinstance(files, HubFiles) and not has_settings and re.fullmatch(REPOSITORY_PATTERN, original):
        original_files = HubFiles(original, revisions.get(original))
        with contextlib.suppress(HubAccessError):  # `original` may be a path on the converter's machine.
            if original_files.find_file(POOLING_FILE):
                return original_files
    return files


def load_sentence_model(
    sentence_model: SentenceModelLike, threads: int = -1, revisions: Mapping[str, str] | None = None
) -> SentenceModel:
    """Load "english", "multilingual", "transformer", `hf:OWNER/NAME[@REVISION]` or a directory.

    `revisions` maps hub repositories to the commits to load. Downloads are cached.
    """
    if isinstance(sentence_model, SentenceModel):
        return sentence_model
    name = os.fspath(sentence_model) if is_path(sentence_model) else repr(sentence_model)
    revisions = revisions or {}
    files: ModelFiles
    if isinstance(sentence_model, str) and (hub_name := parse_hub_name(_ALIASES.get(name, name))):
        repository, revision = hub_name
        files = HubFiles(repository, revisions.get(repository, revision))
    elif (path := Path(name).expanduser()).is_dir():
        files = ModelFiles(name := str(path.resolve()))
    else:
        raise Kw2vError(
            f"Expected {', '.join(_ALIASES)}, a directory or hf:OWNER/NAME for `sentence_model`, "
            f"got {format_value(name, 200)}, which is not a directory."
        )
    with wrap_read_errors(name):
        files.get_file(TOKENIZER_FILE)
        model_type = files.read_json(_CONFIG_FILE).get("model_type")
        onnx_filename = model_type != "model2vec" and next(filter(files.find_file, _ONNX_FILES), None)
        if onnx_filename:
            return TransformerModel(name, files, _find_settings_files(files, revisions), onnx_filename, threads)
        if model_type in (None, "model2vec"):
            return StaticModel(name, files)
    raise Kw2vError(
        f"Expected a model2vec model or a transformer with {_ONNX_FILES[0]} for `sentence_model`, "
        f"but {format_value(name, 200)} is neither. Choose an ONNX export of it."
    )
