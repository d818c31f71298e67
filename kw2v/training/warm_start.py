"""The state and settings that a run inherits from the model in `continue_from`."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path

from kw2v.errors import Kw2vError
from kw2v.files.paths import PathLike
from kw2v.settings import FIELDS, PRESETS, Settings
from kw2v.storage.saved_model import is_saved_model
from kw2v.storage.word2vec_directory import read_word2vec_state
from kw2v.storage.word2vec_state import Word2VecState

_STRUCTURAL_SETTINGS = ("dim", "subwords", "cbow", "phrases", "tokens")
_PER_RUN_SETTINGS = ("epochs", "min_count", "threads", "step", "device")  # Never inherited from the base model.


def load_base_model(model: Word2VecState | PathLike) -> Word2VecState:
    if isinstance(model, Word2VecState):
        return model
    path = Path(model).expanduser()
    if path.is_file() or is_saved_model(path):
        raise Kw2vError(f"`continue_from` expects a model directory, but {path} holds only vectors. Use `pretrained`.")
    return dataclasses.replace(read_word2vec_state(path), name=path.resolve().name)


def get_inherited_settings(base_model: Word2VecState) -> dict[str, object]:
    """Return the settings that further training inherits. `sample` is inherited only if it is 0."""
    excluded_names = (*_PER_RUN_SETTINGS, "sample") if base_model.settings.sample else _PER_RUN_SETTINGS
    return {name: getattr(base_model.settings, name) for name in FIELDS if name not in excluded_names}


def resolve_continued_settings(
    base_model: Word2VecState, preset: str | None, overrides: Mapping[str, object]
) -> Settings:
    """Apply `preset`, then each of `overrides` that is not None, to the inherited settings."""
    explicit_overrides = {name: value for name, value in overrides.items() if value is not None}
    values = {**get_inherited_settings(base_model), **PRESETS.get(preset or "", {}), **explicit_overrides}
    settings = Settings.from_overrides(preset, **values)
    for name in _STRUCTURAL_SETTINGS:
        if (expected := getattr(base_model.settings, name)) != (received := getattr(settings, name)):
            raise Kw2vError(
                f"Expected `{name}={expected}`, as in the model to continue, got {received}. "
                "Omit that setting, or train a new model."
            )
    return settings
