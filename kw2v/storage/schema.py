"""Maps field names to the keys stored in model files, so that a field can be renamed without a format change."""

import dataclasses
import typing
from collections.abc import Mapping, Sequence
from typing import Any, Final, Literal, TypeAliasType

type JsonObject = dict[str, Any]
type ModelType = Literal["word2vec", "sentiment", "forecast"]

FORMAT_VERSION = 4
WORD2VEC: Final = "word2vec"
SENTIMENT: Final = "sentiment"
FORECAST: Final = "forecast"

# Record name -> field name -> stored key. A record is a class or a dict; an unlisted field is stored under its name.
STORED_KEYS: dict[str, dict[str, str]] = {
    "Metadata": {"model_type": "kind"},
    "Word2VecMetadata": {"statistics": "corpus", "tokenizer_config": "rule", "ngram_mean_vector": "ngram_origin"},
    "Word2VecSizes": {"word_count": "words", "phrase_count": "phrases", "ngram_count": "ngrams"},
    "SerializedVocabulary": {"tokenizer_config": "rule"},
    "TextEncoder": {"vocabulary": "lexicon"},
    "PretrainedMetadata": {"shared_word_count": "known_words", "pretrained_only_word_count": "other_words"},
    "TokenizerConfig": {
        "document_stages": "documents",
        "character_replacements": "characters",
        "pre_token_stages": "pieces",
        "max_token_length": "longest_token",
        "mode": "tokens",
        "lowercase_overrides": "capitals",
        "trim_stages": "edges",
    },
    "TrainingState": {"epoch_totals": "sums"},
    "CheckpointMetadata": {"training_state": "progress", "replaced_model_digest": "replaces"},
    "ClassifierMetadata": {"config": "design", "training_vocabulary": "familiar"},
    "ClassifierConfig": {
        "class_count": "classes",
        "vocabulary_size": "ids",
        "learned_row_count": "learned_rows",
        "feature_group_count": "ngram_kinds",
        "bucket_count": "buckets",
        "filter_counts": "filters",
        "uses_rolling_hash": "is_rolling",
    },
    "TrainingVocabulary": {"word_count": "words", "token_fraction": "share"},
}

# Record name -> field name -> the value for older files that lack the field, if that differs from its default.
LEGACY_DEFAULTS: dict[str, dict[str, object]] = {
    "Settings": {"balance": False, "adjacent": 0.0},
}


def to_stored_keys(record_name: str, values: Mapping[str, object]) -> JsonObject:
    """Rename the top-level keys of `values` from field names to stored keys."""
    stored_keys = STORED_KEYS.get(record_name, {})
    return {stored_keys.get(name, name): value for name, value in values.items()}


def from_stored_keys(record_name: str, stored: Mapping[str, object]) -> JsonObject:
    """Rename the top-level keys of `stored` to field names, and add the record's legacy defaults."""
    field_names = {key: name for name, key in STORED_KEYS.get(record_name, {}).items()}
    return LEGACY_DEFAULTS.get(record_name, {}) | {field_names.get(key, key): value for key, value in stored.items()}


def _to_json(value: object) -> object:
    if dataclasses.is_dataclass(value):
        return serialize(value)
    if isinstance(value, Mapping):
        return {key: _to_json(item) for key, item in value.items()}
    return list(map(_to_json, value)) if isinstance(value, list | tuple) else value


def serialize(instance: object) -> JsonObject:
    """Convert a dataclass to JSON data under its stored keys. A nested NamedTuple becomes a list."""
    values = {field.name: _to_json(getattr(instance, field.name)) for field in dataclasses.fields(instance)}  # type: ignore[arg-type]
    return to_stored_keys(type(instance).__name__, values)


def _from_json(annotation: Any, value: Any) -> object:
    """Convert a JSON `value` to the type that `annotation` declares. Values of other types are returned unchanged."""
    if isinstance(annotation, TypeAliasType):
        return _from_json(annotation.__value__, value)
    container_type = typing.get_origin(annotation)
    argument_types = typing.get_args(annotation)
    if container_type is typing.Union and len(argument_types) == 2 and argument_types[1] is type(None):
        return None if value is None else _from_json(argument_types[0], value)
    if container_type is tuple and ... not in argument_types:
        return tuple(map(_from_json, argument_types, value, strict=True))
    if container_type in (tuple, list, Sequence):
        items = [_from_json(argument_types[0], item) for item in value]
        return tuple(items) if container_type is tuple else items
    if container_type in (dict, Mapping):
        return {key: _from_json(argument_types[1], item) for key, item in value.items()}
    if dataclasses.is_dataclass(annotation) or hasattr(annotation, "_fields"):
        stored = value if isinstance(value, Mapping) else dict(zip(annotation._fields, value, strict=True))
        return deserialize(annotation, stored)
    return annotation(value) if annotation in (int, float, str) and value is not None else value


def deserialize[Record](record_type: type[Record], stored: Mapping[str, object]) -> Record:
    """Invert `serialize`. A field without a stored key takes its legacy default, or else its declared default."""
    annotations = typing.get_type_hints(record_type)
    values = from_stored_keys(record_type.__name__, stored)
    return record_type(**{name: _from_json(annotations.get(name), value) for name, value in values.items()})
