"""Pretrained models that embed whole texts: static model2vec models and ONNX transformers.

Only a model's tokenizer, weights and JSON settings are read, and none of its code.
"""

import abc
import contextlib
import functools
import hashlib
import itertools
import json
import os
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, override

import numpy as np

from kw2v.arrays import Float32Array, Int64Array, compute_offsets
from kw2v.errors import Kw2vError, format_value
from kw2v.files.paths import PathLike, is_path
from kw2v.pretrained.huggingface import (
    TOKENIZER_FILE,
    WEIGHTS_FILE,
    HubFileNotFoundError,
    download_files,
    load_tokenizer,
    parse_hub_name,
    read_token_embeddings,
)
from kw2v.ragged import RaggedIndices
from kw2v.settings import resolve_thread_count
from kw2v.storage.checksums import compute_checksum
from kw2v.storage.schema import JsonObject
from kw2v.vectors.neighbours import l2_normalize

if TYPE_CHECKING:
    import onnxruntime

type SentenceModelLike = SentenceModel | PathLike

SENTENCE_MODELS = {
    "english": "minishlab/potion-base-8M",
    "multilingual": "minishlab/potion-multilingual-128M",
    "transformer": "Xenova/all-MiniLM-L6-v2",
}
_CONFIG_FILE = "config.json"
_POOLING_FILE = "1_Pooling/config.json"
_SETTINGS_FILES = ("modules.json", _POOLING_FILE, "sentence_bert_config.json", "config_sentence_transformers.json")
# In order of preference. Quantized weights are used if the model has no others.
_ONNX_FILES = ("onnx/model.onnx", "model.onnx", "onnx/model_quantized.onnx", "model_quantized.onnx")
_DEFAULT_MAX_TOKENS = 512
_MAX_CHARACTERS_PER_TOKEN = 16  # Longer texts are truncated first, to bound tokenization time.
_TEXT_BATCH_SIZE = 8192
_ONNX_BATCH_TOKENS = 1024

# Each reduces (texts, tokens, dim) to (texts, dim). A batch has no padding, and the result is normalized later.
_POOLING_FUNCTIONS = {
    "cls": lambda states: states[:, 0],
    "max": lambda states: states.max(axis=1),
    "mean": lambda states: states.mean(axis=1),
    "weightedmean": lambda states: np.arange(1, states.shape[1] + 1, dtype=np.float32) @ states,
    "lasttoken": lambda states: states[:, -1],
}


def _read_json(path: Path) -> JsonObject:
    """Return the content of an optional settings file."""
    return dict(json.loads(path.read_bytes())) if path.is_file() else {}


def _count_characters(text: str) -> int:
    """Count the characters other than white space. NFKC makes the count independent of a tokenizer's normal form."""
    return sum(map(len, unicodedata.normalize("NFKC", text).split()))


@contextlib.contextmanager
def _wrap_model_errors(name: str) -> Iterator[None]:
    try:
        yield
    except Kw2vError, MemoryError:
        raise
    except Exception as error:  # onnxruntime's errors have no narrower base class.
        raise Kw2vError(
            f"The sentence model {format_value(name, 200)} is corrupt or unsupported: {format_value(error, 200)}. "
            "Download it again, or choose another `sentence_model`."
        ) from None


@dataclass(frozen=True)
class SentenceModelReference:
    """What a saved model stores, to load the same sentence model again."""

    name: str
    fingerprint: str
    revisions: dict[str, str] = field(default_factory=dict)  # The commit hash of each hub repository that was read.

    def load_model(self, threads: int = -1) -> SentenceModel:
        """Load the recorded revision, and raise `Kw2vError` if its files differ from the recorded ones."""
        model = load_sentence_model(self.name, threads)
        if model.fingerprint != self.fingerprint:
            raise Kw2vError(
                f"The sentence model {format_value(self.name, 200)} has changed since the model that uses it was "
                "saved. Restore it, or train again."
            )
        return model


class SentenceModel(abc.ABC):
    """A model that maps texts to unit vectors. `load_sentence_model(model.name)` opens it again."""

    is_transformer = False

    def __init__(self, name: str, directory: Path, weights_path: Path, max_tokens: int) -> None:
        self.name = name
        self._directory = directory
        self._weights_path = weights_path
        self._max_tokens = max_tokens
        self._tokenizer = load_tokenizer(directory, max_tokens)
        model = _read_json(directory / TOKENIZER_FILE)["model"]
        unknown_token = model.get("unk_token")
        self._unknown_id = self._tokenizer.token_to_id(unknown_token) if unknown_token else model.get("unk_id")

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.name}>"

    @functools.cached_property
    def dim(self) -> int:
        """The number of dimensions."""
        return len(next(self._encode_batch(["a"]))[1][0])

    @functools.cached_property
    def fingerprint(self) -> str:
        """A digest of the weights and of the settings files, which is the same on every machine."""
        paths = [self._weights_path, *(self._directory / name for name in (TOKENIZER_FILE, *_SETTINGS_FILES))]
        checksums = [compute_checksum(path) for path in paths if path.is_file()]
        return hashlib.sha256(json.dumps([checksums, self._max_tokens]).encode()).hexdigest()[:32]

    @property
    def reference(self) -> SentenceModelReference:
        return SentenceModelReference(self.name, self.fingerprint)

    @abc.abstractmethod
    def _encode_batch(self, texts: list[str], is_query: bool = False) -> Iterator[tuple[list[int], Float32Array]]:
        """Yield indices into `texts` and the embeddings of those texts, in groups that cover all `texts`."""

    def encode(self, texts: Sequence[str], verbose: bool = False, *, is_query: bool = False) -> Float32Array:
        """Return a unit row for each of the `texts`, or zeros for a blank one. `verbose` shows a progress bar.

        `is_query` selects the model's query prompt, if it has one.
        """
        from tqdm import tqdm

        embeddings = np.zeros((len(texts), self.dim), np.float32)
        rows = [row for row, text in enumerate(texts) if text.strip()]
        with (
            tqdm(total=len(rows), desc="Embedding", unit="text", delay=1, leave=False, disable=not verbose) as bar,
            _wrap_model_errors(self.name),
        ):
            for batch_rows in itertools.batched(rows, _TEXT_BATCH_SIZE, strict=False):
                batch = [self._truncate_text(texts[row]) for row in batch_rows]
                for indices, vectors in self._encode_batch(batch, is_query):
                    embeddings[np.take(batch_rows, indices)] = l2_normalize(vectors)
                    bar.update(len(indices))
        return embeddings

    def _truncate_text(self, text: str) -> str:
        return text[: self._max_tokens * _MAX_CHARACTERS_PER_TOKEN].encode(errors="replace").decode()

    def compute_coverage(self, texts: Sequence[str]) -> Float32Array:
        """Return the fraction of each text's characters, apart from white space, that its embedding depends on.

        The others are beyond the token limit, unknown to the tokenizer, or dropped by it. A blank text gives 0.
        """
        coverage = np.zeros(len(texts), np.float32)
        for row, text in enumerate(texts):
            token_ids = self._tokenizer.encode(self._truncate_text(text), add_special_tokens=self.is_transformer).ids
            known_text = self._tokenizer.decode([token_id for token_id in token_ids if token_id != self._unknown_id])
            coverage[row] = min(1, _count_characters(known_text) / max(_count_characters(text), 1))
        return coverage


class StaticModel(SentenceModel):
    """A model2vec model: the mean of a text's token embeddings, without the unknown token."""

    def __init__(self, name: str, directory: Path) -> None:
        max_tokens = _read_json(directory / _CONFIG_FILE).get("max_length", _DEFAULT_MAX_TOKENS)
        super().__init__(name, directory, directory / WEIGHTS_FILE, max_tokens or 2**31)
        self._embeddings = read_token_embeddings(directory)

    @override
    def _encode_batch(self, texts: list[str], is_query: bool = False) -> Iterator[tuple[list[int], Float32Array]]:
        id_lists = [encoding.ids for encoding in self._tokenizer.encode_batch(texts, add_special_tokens=False)]
        token_ids = np.fromiter(itertools.chain.from_iterable(id_lists), np.int32)
        offsets = compute_offsets(np.fromiter(map(len, id_lists), np.int64))
        in_vocabulary = token_ids != self._unknown_id
        in_vocabulary_ids = RaggedIndices(
            token_ids[in_vocabulary], compute_offsets(in_vocabulary.view(np.uint8))[offsets]
        )
        yield list(range(len(texts))), in_vocabulary_ids.compute_means(self._embeddings)


class TransformerModel(SentenceModel):
    """An ONNX encoder, with the pooling, truncation and prompts of its sentence-transformers settings."""

    is_transformer = True

    def __init__(
        self, name: str, onnx_path: Path, directory: Path, settings_directory: Path, thread_count: int
    ) -> None:
        encoder_settings = _read_json(settings_directory / "sentence_bert_config.json")
        truncation = _read_json(directory / TOKENIZER_FILE).get("truncation") or {}
        max_tokens = encoder_settings.get("max_seq_length") or truncation.get("max_length") or _DEFAULT_MAX_TOKENS
        super().__init__(name, directory, onnx_path, max_tokens)
        self._lowercases = bool(encoder_settings.get("do_lower_case"))
        self._session = _create_session(onnx_path, thread_count)
        prompts = _read_json(settings_directory / "config_sentence_transformers.json").get("prompts") or {}
        self._query_prompt = prompts.get("query") or ""
        self._document_prompt = prompts.get("document") or prompts.get("passage") or ""

        output_names = [output.name for output in self._session.get_outputs()]
        self._output_name = "sentence_embedding" if "sentence_embedding" in output_names else output_names[0]
        self._pooling_modes = (
            _read_pooling_modes(settings_directory) if self._output_name != "sentence_embedding" else []
        )

    @override
    def _encode_batch(self, texts: list[str], is_query: bool = False) -> Iterator[tuple[list[int], Float32Array]]:
        prompt = self._query_prompt if is_query else self._document_prompt
        prompted = [(prompt + text).lower() if self._lowercases else prompt + text for text in texts]
        id_lists = [encoding.ids for encoding in self._tokenizer.encode_batch(prompted)]
        # Batch the texts by token count, so that no padding is needed.
        by_length = sorted(range(len(texts)), key=lambda index: len(id_lists[index]))
        for length, group in itertools.groupby(by_length, lambda index: len(id_lists[index])):
            for indices in itertools.batched(group, max(1, _ONNX_BATCH_TOKENS // max(length, 1)), strict=False):
                yield list(indices), self._run_session(np.array([id_lists[index] for index in indices], np.int64))

    def _run_session(self, token_ids: Int64Array) -> Float32Array:
        available_inputs = {
            "input_ids": token_ids,
            "attention_mask": np.ones_like(token_ids),
            "token_type_ids": np.zeros_like(token_ids),
            "position_ids": np.indices(token_ids.shape, np.int64)[1],
        }
        inputs = {node.name: available_inputs[node.name] for node in self._session.get_inputs()}
        states: Float32Array = self._session.run([self._output_name], inputs)[0].astype(np.float32, copy=False)
        if states.ndim == 2:
            return states
        return np.hstack([_POOLING_FUNCTIONS[mode](states) for mode in self._pooling_modes])


def _create_session(onnx_path: Path, thread_count: int) -> onnxruntime.InferenceSession:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = thread_count
    options.log_severity_level = 4  # Logs only fatal errors; other errors raise exceptions.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return onnxruntime.InferenceSession(onnx_path, options, providers=["CPUExecutionProvider"])


def _read_pooling_modes(directory: Path) -> list[str]:
    modules_path = directory / "modules.json"
    modules = json.loads(modules_path.read_bytes()) if modules_path.is_file() else []
    for module_type in (module["type"].rpartition(".")[2] for module in modules):
        if module_type not in ("Transformer", "Pooling", "Normalize"):
            raise ValueError(f"its {module_type} module is not part of the ONNX graph")
    pooling = _read_json(directory / _POOLING_FILE)
    # Newer releases of sentence-transformers store the names, and older ones a flag such as pooling_mode_cls_token.
    modes = pooling.get("pooling_mode") or [
        key.split("_")[2] for key, is_enabled in pooling.items() if key.startswith("pooling_mode_") and is_enabled
    ]
    return [modes] if isinstance(modes, str) else modes or ["mean"]


def _is_static_model(directory: Path) -> bool:
    config = _read_json(directory / _CONFIG_FILE)
    return config.get("model_type") == "model2vec" or not ("model_type" in config or _find_onnx_file(directory))


def _find_onnx_file(directory: Path) -> Path | None:
    return next((directory / name for name in _ONNX_FILES if (directory / name).is_file()), None)


def _download_model(repository: str) -> tuple[Path, Path]:
    """Return the directory of a hub model, and the directory that holds its sentence-transformers settings."""
    directory = download_files(repository, [_CONFIG_FILE, TOKENIZER_FILE])
    if _is_static_model(directory):
        return download_files(repository, [WEIGHTS_FILE]), directory
    if not _find_onnx_file(directory):
        # Download the settings before the weights, so that a model with cached weights needs no request.
        download_files(repository, [_CONFIG_FILE], _SETTINGS_FILES)
        for filename in _ONNX_FILES:
            with contextlib.suppress(HubFileNotFoundError):
                download_files(repository, [filename])
                break
    # An ONNX conversion often omits these settings, but names the model that it was converted from.
    original = parse_hub_name(f"hf:{_read_json(directory / _CONFIG_FILE).get('_name_or_path')}")
    if original and not (directory / _POOLING_FILE).is_file():
        with contextlib.suppress(HubFileNotFoundError):
            return directory, download_files(original, [_POOLING_FILE], _SETTINGS_FILES)
    return directory, download_files(repository, [_CONFIG_FILE], _SETTINGS_FILES)


def load_sentence_model(sentence_model: SentenceModelLike, threads: int = -1) -> SentenceModel:
    """Open "english", "multilingual", "transformer", a Hugging Face model or a directory. Downloads are cached."""
    if isinstance(sentence_model, SentenceModel):
        return sentence_model
    if not is_path(sentence_model):
        raise Kw2vError(f"Expected a name or a directory for `sentence_model`, got {format_value(sentence_model)}.")
    name = os.fspath(sentence_model)
    path = Path(name).expanduser()
    is_alias = isinstance(sentence_model, str) and name in SENTENCE_MODELS
    if path.is_dir() and not is_alias:
        directory = settings_directory = path.resolve()
        name = str(directory)
    elif isinstance(sentence_model, str) and (repository := SENTENCE_MODELS.get(name) or parse_hub_name(name)):
        directory, settings_directory = _download_model(repository)
        name = name if is_alias else f"hf:{repository}"
    else:
        raise Kw2vError(
            f"Expected {', '.join(SENTENCE_MODELS)}, a directory or hf:OWNER/NAME for `sentence_model`, "
            f"got {format_value(name, 200)}, which is not a directory."
        )
    with _wrap_model_errors(name):
        if _is_static_model(directory) and (directory / WEIGHTS_FILE).is_file():
            return StaticModel(name, directory)
        if onnx_path := _find_onnx_file(directory):
            return TransformerModel(name, onnx_path, directory, settings_directory, resolve_thread_count(threads))
    raise Kw2vError(
        f"Expected a model2vec model or a transformer with {_ONNX_FILES[0]} for `sentence_model`, "
        f"but {format_value(name, 200)} is neither. Choose an ONNX export of it."
    )
