"""Encoding label cells as a target matrix, and decoding probabilities to label cells."""

import ast
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from kw2v.arrays import Array, BoolArray, FloatArray, IntArray
from kw2v.errors import Kw2vError, format_value
from kw2v.files.cell_types import is_missing
from kw2v.sentiment.settings import MAX_CLASSES

LABEL_SEPARATOR = ";"  # Joins the classes that a multi-label model predicts.
_INPUT_SEPARATORS = (";", "|", ",")
_LABEL_COLLECTIONS = (list, tuple, set, frozenset, np.ndarray)
_LIST_ITEM = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|-?[1-9]\d*+(?:\.0*)?|0(?:\.0*)?(?!\d)""")
_LIST_LITERAL = re.compile(rf"\[\s*(?:(?:{_LIST_ITEM.pattern}),?\s*)*\]")  # As Python, NumPy or JSON writes a list.


class Labels(NamedTuple):
    classes: Array  # Sorted.
    targets: BoolArray  # (texts, classes)
    is_multi_label: bool

    @property
    def class_ids(self) -> IntArray:
        """The index of each text's first class."""
        return self.targets.argmax(axis=1)

    @property
    def has_empty_rows(self) -> bool:
        """Whether a text has no class, which only multi-label targets permit."""
        return not self.targets.any(axis=1).all()

    def select_rows(self, rows: IntArray | BoolArray) -> Labels:
        return self._replace(targets=self.targets[rows])


def get_label_key(label: object) -> str:
    """Return a key that is equal for the variants of one label, such as "Negative" and "negative."."""
    text = " ".join(unicodedata.normalize("NFKC", str(label)).replace("−", "-").casefold().split())
    return text.rstrip(".,;:。 ") or text


def unify_label_variants(labels: Sequence[str]) -> list[str]:
    """Replace each label by the most frequent variant with the same `get_label_key`."""
    counts = Counter(labels)
    keys = {label: get_label_key(label) for label in counts}
    key_to_label = {keys[label]: label for label, _ in reversed(counts.most_common())}
    return [key_to_label[keys[label]] for label in labels]


def parse_list_literal(cell: object) -> object:
    """Return the list that a string such as "['a', 'b']" denotes, and any other `cell` unchanged."""
    if isinstance(cell, str) and _LIST_LITERAL.fullmatch(cell):
        return list(map(ast.literal_eval, _LIST_ITEM.findall(cell)))
    return cell


def is_indicator_matrix(cells: Sequence[Any]) -> bool:
    """Return True if `cells` are lists of one length that hold only zeros and ones: a column for each class."""
    are_indicators = all(isinstance(cell, list | tuple | np.ndarray) and set(cell) <= {0, 1} for cell in cells)
    return are_indicators and len(set(map(len, cells))) == 1 and len(cells[0]) > 1


def _split_cell(cell: object, separator: str | None) -> list[str]:
    parts = cell if isinstance(cell, _LABEL_COLLECTIONS) else str(cell).split(separator or "\0")
    return [label for part in parts if (label := str(part).strip())]


def _detect_separator(cells: set[str]) -> str | None:
    """Return the separator at which `cells` split into labels that recur across distinct cells, if there is one."""
    for separator in _INPUT_SEPARATORS:
        label_sets = [set(map(get_label_key, _split_cell(cell, separator))) for cell in cells]
        counts = Counter(label for labels in label_sets for label in labels)
        # Class names often contain a comma, as in "Yes, mostly", so it must also reduce the number of classes.
        if counts.total() > max(len(cells), len(counts)) and (separator != "," or len(counts) < len(cells)):
            return separator
    return None


def split_known_labels(cells: Iterable[object], classes: Array) -> list[list[str]]:
    """Split each of `cells` at every separator that none of `classes` contains."""
    separators = set(_INPUT_SEPARATORS) - set("".join(classes))
    translation = str.maketrans(dict.fromkeys(separators, "\n"))
    cells = map(parse_list_literal, cells)
    return [_split_cell(cell.translate(translation) if isinstance(cell, str) else cell, "\n") for cell in cells]


def encode_labels(labels: Iterable[object], text_count: int, label_separator: str = "auto") -> Labels:
    """Validate and encode `labels`. The result is multi-label if a cell is a collection or a separator applies."""
    labels = labels.toarray() if hasattr(labels, "toarray") else labels
    cells: list[Any] = np.asarray(labels, object).tolist() if hasattr(labels, "__array__") else list(labels)
    if len(cells) != text_count:
        raise Kw2vError(f"Expected one label for each of {text_count:,} texts, got {len(cells):,} labels.")
    if label_separator != "none":
        cells = list(map(parse_list_literal, cells))
    if is_indicator_matrix(cells):
        return Labels(np.arange(len(cells[0])), np.array(cells, bool), is_multi_label=True)
    if all(isinstance(cell, _LABEL_COLLECTIONS) and len(cell) == 1 for cell in cells):  # A one-column table.
        cells = [next(iter(cell)) for cell in cells]
    if missing_rows := [row for row, cell in enumerate(cells) if is_missing(cell)]:
        raise Kw2vError(f"The label of text {missing_rows[0] + 1} is missing. Label the text, or remove it.")
    separator = None if label_separator == "none" else label_separator
    if separator == "auto":
        separator = _detect_separator({cell for cell in cells if isinstance(cell, str)})
    is_multi_label = bool(separator) or any(isinstance(cell, _LABEL_COLLECTIONS) for cell in cells)
    rows = np.arange(text_count)
    if is_multi_label:
        label_lists = [_split_cell(cell, separator) for cell in cells]
        rows = np.repeat(rows, [len(label_list) for label_list in label_lists])
        cells = [*unify_label_variants([label for label_list in label_lists for label in label_list])]
    classes, class_ids = np.unique(np.array(cells), return_inverse=True)
    if len(classes) < 2:
        received = f"only the class {format_value(classes[0])}" if len(classes) else "no class"
        raise Kw2vError(f"Expected labels of at least two classes, got {received}.")
    if len(classes) > MAX_CLASSES:
        raise Kw2vError(
            f"The labels have {len(classes):,} classes, and the limit is {MAX_CLASSES}. "
            "Merge classes, or name another `label` column."
        )
    targets = np.zeros((text_count, len(classes)), bool)
    targets[rows, class_ids] = True
    return Labels(classes, targets, is_multi_label)


def compute_probabilities(scores: FloatArray, is_multi_label: bool) -> FloatArray:
    """Apply a sigmoid to each of the `scores` of a multi-label model, and otherwise a softmax to each row."""
    if is_multi_label:
        return np.asarray(np.exp(-np.logaddexp(0, -scores.astype(np.float64))))
    exponentials = np.exp(scores - scores.max(axis=1, keepdims=True), dtype=np.float64)
    return np.asarray(exponentials / exponentials.sum(axis=1, keepdims=True))


def select_classes(probabilities: FloatArray, is_multi_label: bool, allows_empty: bool = False) -> BoolArray:
    """Mark each class above 0.5 of a multi-label model and, unless `allows_empty`, each row's most probable class."""
    is_selected = (probabilities > 0.5) & is_multi_label
    is_selected[np.arange(len(probabilities)), probabilities.argmax(axis=1)] |= not allows_empty
    return is_selected


def compute_cell_probabilities(probabilities: FloatArray, targets: BoolArray, is_multi_label: bool) -> FloatArray:
    """Return the probability that each text has exactly the classes that `targets` marks."""
    return np.asarray(np.where(targets, probabilities, 1 - probabilities if is_multi_label else 1).prod(axis=1))


def decode_labels(labels: Labels) -> Array:
    """Return a cell for each text: its class or, for multi-label targets, its classes joined by `LABEL_SEPARATOR`."""
    if labels.is_multi_label:
        return np.array([LABEL_SEPARATOR.join(map(str, labels.classes[row])) for row in labels.targets], str)
    return labels.classes[labels.class_ids]
