"""Settings that the classifier and the forecaster share."""

from typing import Any

from kw2v.settings import FIELDS, define_setting


def define_epochs_setting(default: int) -> int:
    return define_setting(default, "maximum number of passes over the data", FIELDS["epochs"].metadata["allowed"])


def copy_word2vec_setting(name: str) -> Any:
    """Declare a dataclass field with the default, description and limits of the field `name` of `Settings`."""
    field = FIELDS[name]
    return define_setting(field.default, field.metadata["help"], field.metadata["allowed"])
