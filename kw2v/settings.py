"""The settings of a word2vec run, and parameter validation. Each default and limit is defined once."""

import dataclasses
import difflib
import numbers
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self, TypedDict, cast

from kw2v.errors import Kw2vError, UnknownParameterError

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

type SettingValue = bool | int | float | str
type SettingField = dataclasses.Field[Any]

AUTO = -1  # Resolved from the corpus or the machine: see training/auto_settings.py.
TABLES = ("context", "center", "mean")
MAX_DIMENSIONS = 10_000
MAX_THREADS = 1024


def define_setting[Value](default: Value, description: str, allowed: Sequence[object] = ()) -> Value:
    """Declare a dataclass field. `allowed` is a number's (minimum, maximum), or a string's choices."""
    return dataclasses.field(default=default, metadata={"help": description, "allowed": allowed})


@dataclass(frozen=True)
class Settings:
    dim: int = define_setting(100, "number of dimensions of a word vector", (1, MAX_DIMENSIONS))
    window: int = define_setting(AUTO, "maximum number of contexts on each side of a center", (1, 1000))
    negatives: int = define_setting(7, "negative samples (fake centers) for each true center", (1, 200))
    epochs: int = define_setting(AUTO, "passes over the corpus", (1, 100_000))
    min_count: int = define_setting(AUTO, "skip words with fewer occurrences", (1, 2**62))
    sample: float = define_setting(AUTO, "subsample words above this frequency; 0 disables subsampling", (0, 1))
    adjacent: float = define_setting(
        AUTO, "fraction of the text with a window of 1 and no subsampling; 0 suits search and topics", (0, 1)
    )
    learning_rate: float = define_setting(AUTO, "initial learning rate", (1e-12, 1e12))
    subwords: bool = define_setting(False, "add character n-grams, which give out-of-vocabulary words a vector")
    tokens: str = define_setting(
        "words",
        "tokenizer: words lowercases, cased preserves case, and spaces splits only at white space",
        ("words", "cased", "spaces"),
    )
    cbow: bool = define_setting(False, "score the mean of a center's contexts")
    phrases: bool = define_setting(False, "join collocations such as wall_street")
    decay: bool = define_setting(True, "decay the learning rate linearly to zero")
    balance: bool = define_setting(True, "scale each word's learning rate by its frequency, and apply weight decay")
    hold: float = define_setting(
        1.0, "strength of the regularization toward pretrained vectors or a continued model; 0 disables it", (0, 1000)
    )
    source_words: int = define_setting(
        50_000, "maximum number of pretrained words to keep beside the corpus's", (0, 10**7)
    )
    shrink_window: bool = define_setting(True, "draw each position's window between 1 and `window`")
    shuffle: bool = define_setting(True, "visit the corpus in a new order each epoch")
    min_length: int = define_setting(0, "skip documents with fewer tokens, including <sos> and <eos>", (0, 2**31))
    sequential: bool = define_setting(False, "make one update for each center, on the mean loss of its couples")
    table: str = define_setting("context", "the embedding matrix that gives the word vectors", TABLES)
    remove_mean: bool = define_setting(True, "subtract the mean vector from the word vectors")
    step: str = define_setting(
        "auto", "the train step; auto is fused, unless there is an optimizer", ("auto", "fused", "graph")
    )
    device: str = define_setting(
        "auto", "where the train step runs; for the fused step, auto is cpu", ("auto", "cpu", "cuda")
    )
    threads: int = define_setting(AUTO, "threads that read and train", (1, MAX_THREADS))
    repeatable: bool = define_setting(False, "give bit-identical vectors for the same seed and threads")
    seed: int = define_setting(1, "random seed", (0, 2**32 - 1))

    @classmethod
    def from_overrides(cls, preset: str | None = None, **overrides: object) -> Self:
        """Apply, in increasing precedence: the defaults, those of `cbow`, `preset`, and non-None `overrides`."""
        validate_parameter_names(overrides, FIELDS)
        values: dict[str, Any] = dict(_CBOW_DEFAULTS) if overrides.get("cbow") else {}
        if preset is not None:
            values |= PRESETS[validate_choice("preset", preset, tuple(PRESETS))]
        values |= {name: validate_setting(name, value) for name, value in overrides.items() if value is not None}
        values["threads"] = resolve_thread_count(values.get("threads"))
        settings = cls(**values)
        if settings.subwords and settings.table != "context":
            raise Kw2vError(f"`subwords` requires the context table, got `table={settings.table}`. Omit `table`.")
        return settings


class SettingsOverrides(TypedDict, total=False):
    """The fields of `Settings` as keyword arguments, which editors cannot derive from it. None selects the default."""

    dim: int | None
    window: int | None
    negatives: int | None
    epochs: int | None
    min_count: int | None
    sample: float | None
    adjacent: float | None
    learning_rate: float | None
    subwords: bool | None
    tokens: str | None
    cbow: bool | None
    phrases: bool | None
    decay: bool | None
    balance: bool | None
    hold: float | None
    source_words: int | None
    shrink_window: bool | None
    shuffle: bool | None
    min_length: int | None
    sequential: bool | None
    table: str | None
    remove_mean: bool | None
    step: str | None
    device: str | None
    threads: int | None
    repeatable: bool | None
    seed: int | None


FIELDS = {field.name: field for field in dataclasses.fields(Settings)}

_CBOW_DEFAULTS = {"learning_rate": 0.05, "balance": False}
PRESETS: dict[str, dict[str, SettingValue]] = {
    "textbook": {
        "window": 3,
        "negatives": 1,
        "min_count": 1,
        "sample": 0.0,
        "learning_rate": 0.1,
        "decay": False,
        "balance": False,
        "shrink_window": False,
        "shuffle": False,
        "min_length": 6,
        "sequential": True,
        "remove_mean": False,
        "threads": 1,  # Positions are then trained strictly in order.
    },
}


def select_step(step: str | None, has_custom_optimizer: bool) -> str | None:
    """Return the setting `step`, which a custom optimizer turns into "graph"."""
    if has_custom_optimizer and step == "fused":
        raise Kw2vError(
            "`step=fused` supports only plain SGD. Omit `step` or `optimizer`, or use Keras's stock model.fit."
        )
    return "graph" if has_custom_optimizer and step in (None, "auto") else step


def count_usable_cores() -> int:
    """Return the number of cores available to this process, respecting affinity and container quotas."""
    import joblib  # Imported lazily, since queries do not need it.

    return int(min(joblib.cpu_count(), MAX_THREADS))


def resolve_thread_count(threads: int | None) -> int:
    """Validate `threads`. None and -1 mean all usable cores."""
    if threads is None or threads == -1:
        return count_usable_cores()
    return validate_number("threads", threads, int, 1, MAX_THREADS)


def describe_setting(field: SettingField) -> str:
    """Return a setting's description and default, for `--help`."""
    default = field.default
    if default == AUTO:
        default = "all cores" if field.name == "threads" else "automatic"
    elif field.type is bool:
        default = "on" if default else "off"
    has_cbow_default = field.name in _CBOW_DEFAULTS and field is FIELDS[field.name]
    cbow_note = f"; {_CBOW_DEFAULTS[field.name] or 'off'} with `cbow`" if has_cbow_default else ""
    return f"{field.metadata['help']} (default: {default}{cbow_note})"


def validate_parameter_names(names: Iterable[str], valid_names: Collection[str]) -> None:
    for name in names:
        if name not in valid_names:
            suggestions = [f"Use `{match}`" for match in difflib.get_close_matches(name, valid_names, 1)]
            hint = suggestions[0] if suggestions else "help() lists them"
            raise UnknownParameterError(f"There is no parameter `{name}`. {hint}.")


def validate_number[Number: (int, float)](
    name: str, value: object, number_type: type[Number], minimum: float, maximum: float
) -> Number:
    """Return `value` as a built-in int or float, if it is of that type and within `minimum` and `maximum`."""
    abstract_type = numbers.Integral if number_type is int else numbers.Real
    number = cast(float, value)
    if isinstance(value, bool) or not isinstance(value, abstract_type) or not minimum <= number <= maximum:
        type_name = "an integer" if number_type is int else "a number"
        raise Kw2vError(f"`{name}` must be {type_name} from {minimum:,} to {maximum:,}, not {value!r}.")
    return number_type(number)


def validate_choice[Choice](name: str, value: object, choices: Sequence[Choice]) -> Choice:
    if value not in choices:
        raise Kw2vError(f"`{name}` must be one of {', '.join(map(str, choices))}, not {value!r}.")
    return choices[choices.index(value)]


def validate_field(field: SettingField, value: object) -> Any:
    """Return `value` converted to the type of `field`, if the field allows it."""
    if field.default == AUTO and value in (None, AUTO) and field is not FIELDS.get(field.name):
        return None  # A downstream model defers to word2vec's automatic value.
    if field.name == "threads" and value == -1:
        return count_usable_cores()
    if field.type is int or field.type is float:
        return validate_number(field.name, value, field.type, *field.metadata["allowed"])
    return validate_choice(field.name, value, field.metadata["allowed"] or (True, False))


def validate_setting(name: str, value: object) -> Any:
    """Validate `value` for the field `name` of `Settings`."""
    return validate_field(FIELDS[name], value)


def validate_fields(settings: "DataclassInstance") -> dict[str, Any]:
    """Return the validated value of each field of `settings` that `define_setting` declared."""
    return {
        field.name: validate_field(field, getattr(settings, field.name))
        for field in dataclasses.fields(settings)
        if field.metadata
    }
