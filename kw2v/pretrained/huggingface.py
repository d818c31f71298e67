"""Downloads Hugging Face models, and reads their tokenizer and token embeddings. No code of a model is run."""

import contextlib
import json
import logging
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from kw2v.arrays import BoolArray, Float32Array, compute_offsets
from kw2v.errors import Kw2vError, format_value
from kw2v.pretrained.embeddings import PretrainedEmbeddings, PretrainedMetadata
from kw2v.ragged import RaggedIndices
from kw2v.vectors.neighbours import l2_normalize
from kw2v.vectors.word_vectors import WordVectors

TOKENIZER_FILE = "tokenizer.json"
WEIGHTS_FILE = "model.safetensors"
_MODEL_CARD_FILE = "README.md"
_EMBEDDING_TENSOR_SUFFIXES = (
    "word_embeddings.weight",
    "wte.weight",
    "shared.weight",
    "embed_tokens.weight",
    "embeddings",
    "embedding.weight",
)
# Hub accounts whose names are implausible as local directories, so that OWNER/NAME is unambiguous without `hf:`.
_PUBLISHERS = frozenset(
    """sentence-transformers minishlab Xenova onnx-community intfloat BAAI nomic-ai mixedbread-ai thenlper jinaai
    google-bert google-t5 distilbert FacebookAI openai-community""".split()
)


class HubFileNotFoundError(Kw2vError):
    """The hub has no public repository or file of the requested name."""


class HubUnreachableError(Kw2vError):
    """The hub did not answer, and the requested file is not cached."""


def parse_hub_name(name: str) -> str | None:
    """Return the repository id if `name` explicitly names a hub model, and None if it may be a local path.

    OWNER/NAME without the prefix `hf:` may be a mistyped path, which must not be sent to the hub. It is a hub name only
    if there is no directory OWNER, and OWNER is a known publisher or the repository is already in the local cache.
    """
    if not (match := re.fullmatch(r"(hf:(?://)?)?((\w[\w.-]*)/\w[\w.-]*)", name)):
        return None
    prefix, repository, owner = match.groups()
    if prefix or Path(owner).exists():
        return repository if prefix else None
    import huggingface_hub

    is_cached = isinstance(huggingface_hub.try_to_load_from_cache(repository, TOKENIZER_FILE), str)
    return repository if is_cached or owner in _PUBLISHERS else None


@contextlib.contextmanager
def _suppress_hub_log() -> Iterator[None]:
    """Suppress huggingface_hub's warning on each retry, so that a failed download prints a single error line."""
    logger = logging.getLogger("huggingface_hub")
    previous_level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        logger.setLevel(previous_level)


def _make_download_error(repository: str, filenames: Sequence[str], error: Exception) -> Kw2vError:
    from huggingface_hub.errors import HTTPError, LocalEntryNotFoundError  # type: ignore[attr-defined]

    responses = (getattr(cause, "response", None) for cause in (error, error.__cause__))
    if any(getattr(response, "status_code", None) in (401, 403, 404) for response in responses):
        return HubFileNotFoundError(
            f"Hugging Face has no public model {format_value(repository, 100)} with {' and '.join(filenames)}. "
            "Check the name."
        )
    if isinstance(error, LocalEntryNotFoundError | HTTPError | ConnectionError | TimeoutError):
        return HubUnreachableError(
            f"Cannot download {repository} from Hugging Face ({type(error).__name__}), and it is not in the cache. "
            "Check the network, or pass a local directory."
        )
    return Kw2vError(f"Cannot download {repository} ({format_value(error, 120)}). Check the cache and its free space.")


def download_files(repository: str, filenames: Sequence[str], optional_filenames: Sequence[str] = ()) -> Path:
    """Download the files unless they are cached, and return their cache directory, whose name is the revision."""
    import huggingface_hub.errors

    paths = [huggingface_hub.try_to_load_from_cache(repository, filename) for filename in filenames]
    # The cache also records that a file does not exist; None means that the file was never requested.
    optional_paths = [huggingface_hub.try_to_load_from_cache(repository, filename) for filename in optional_filenames]
    if not all(isinstance(path, str) for path in paths) or None in optional_paths:
        try:
            with _suppress_hub_log():
                paths = [huggingface_hub.hf_hub_download(repository, filename) for filename in filenames]
                for filename in optional_filenames:
                    with contextlib.suppress(huggingface_hub.errors.EntryNotFoundError):
                        huggingface_hub.hf_hub_download(repository, filename)
        except Exception as error:  # huggingface_hub raises both its own and its HTTP library's exceptions.
            raise _make_download_error(repository, filenames, error) from None
    return Path(str(paths[0])).parents[filenames[0].count("/")]


@contextlib.contextmanager
def _wrap_read_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # tokenizers and safetensors raise plain `Exception`.
        raise Kw2vError(
            f"{path} is missing or corrupt ({format_value(error, 80)}). Delete it, and download it again."
        ) from None


def load_tokenizer(directory: Path, max_length: int | None = None) -> Any:
    """Return the compiled tokenizer in `directory`, with padding disabled and truncation at `max_length` if set."""
    import tokenizers

    truncation = max_length and {
        "direction": "Right",
        "max_length": max_length,
        "strategy": "LongestFirst",
        "stride": 0,
    }
    with _wrap_read_errors(directory / TOKENIZER_FILE):
        config = json.loads((directory / TOKENIZER_FILE).read_bytes()) | {"padding": None, "truncation": truncation}
        return tokenizers.Tokenizer.from_str(json.dumps(config)).compile()


def read_token_embeddings(directory: Path) -> Float32Array:
    """Return a model's input embeddings, with a row for each token id."""
    import ml_dtypes  # noqa: F401  Registers bfloat16 with NumPy.
    import safetensors

    with _wrap_read_errors(directory / WEIGHTS_FILE), safetensors.safe_open(directory / WEIGHTS_FILE, "numpy") as file:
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


def _read_licence(directory: Path) -> str | None:
    """Return the licence in the model card's front matter."""
    path = directory / _MODEL_CARD_FILE
    match = re.search(r"(?m)^license:[ \t]*(\S.*?)\s*$", path.read_text("utf-8", "replace") if path.is_file() else "")
    return match[1] if match else None


def read_embeddings(directory: Path, name: str, revision: str | None = None) -> PretrainedEmbeddings:
    """Read a model's single-token words as word vectors. Any other word is the mean of its subword tokens."""
    tokenizer = load_tokenizer(directory)
    embeddings = read_token_embeddings(directory)
    with _wrap_read_errors(directory / TOKENIZER_FILE):
        config = json.loads((directory / TOKENIZER_FILE).read_bytes())
        token_ids = config["model"]["vocab"]
    if isinstance(token_ids, list):  # A Unigram model lists (token, score) pairs.
        token_ids = {token: token_id for token_id, (token, _) in enumerate(token_ids)}
    special_ids = {token["id"] for token in config.get("added_tokens", []) if token.get("special")}
    special_ids.add(token_ids.get(config["model"].get("unk_token"), config["model"].get("unk_id")))

    def encode_words(words: Sequence[str]) -> list[list[int]]:
        # Byte-level and SentencePiece tokenizers mark the start of a word by the preceding space.
        encodings = tokenizer.encode_batch([" " + word for word in words], add_special_tokens=False)
        sequences = (list(map(int, encoding.ids)) for encoding in encodings)
        return [
            ids if special_ids.isdisjoint(ids) and max(ids, default=0) < len(embeddings) else [] for ids in sequences
        ]

    def embed_oov_words(words: Sequence[str]) -> tuple[Float32Array, BoolArray]:
        sequences = encode_words(words)
        lengths = np.array(list(map(len, sequences)), int)
        flat_ids = np.array([token_id for ids in sequences for token_id in ids], np.int32)
        return RaggedIndices(flat_ids, compute_offsets(lengths)).compute_means(l2_normalize(embeddings)), lengths == 1

    candidates = sorted((index, token.lstrip("Ġ▁")) for token, index in token_ids.items() if not token.startswith("##"))
    encoded_candidates = zip(candidates, encode_words([word for _, word in candidates]), strict=True)
    words_by_id = {token_id: word for (token_id, word), ids in encoded_candidates if ids == [token_id]}
    vectors = WordVectors(list(words_by_id.values()), embeddings[list(words_by_id)])
    metadata = PretrainedMetadata(source=name, revision=revision, licence=_read_licence(directory))
    return PretrainedEmbeddings(metadata, vectors, embed_oov_words)


def download_embeddings(repository: str) -> PretrainedEmbeddings:
    directory = download_files(repository, (TOKENIZER_FILE, WEIGHTS_FILE), (_MODEL_CARD_FILE,))
    return read_embeddings(directory, repository, directory.name)
