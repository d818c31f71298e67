"""The options that control how an input is read."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self, TypedDict

from kw2v.errors import Kw2vError, format_value
from kw2v.settings import validate_parameter_names

type ColumnSelector = str | int | Iterable[str | int]  # Column names, or one-based column numbers.

READ_KEYWORDS = ("column", "encoding", "separator", "header", "group_by", "order_by")


class ReadKeywords(TypedDict, total=False):
    """The keywords of a public function that reads files."""

    column: ColumnSelector | None
    encoding: str | None
    separator: str | None
    header: bool | None


class CorpusKeywords(ReadKeywords, total=False):
    """The keywords of a public function that reads a training corpus."""

    group_by: ColumnSelector | None
    order_by: str | int | None


def to_column_name(column: object) -> str | None:
    """Convert a column label to a string. A DataFrame's labels may be integers."""
    return None if column is None else str(column)


def _to_column_names(selector: ColumnSelector | None) -> tuple[str, ...]:
    if selector is None:
        return ()
    if isinstance(selector, str) or not isinstance(selector, Iterable):
        return (str(selector),)
    return tuple(map(str, selector))


@dataclass(frozen=True)
class ReadOptions:
    """Options for reading an input. Each option that is None or empty is detected from the input."""

    columns: tuple[str, ...] = ()
    encoding: str | None = None
    separator: str | None = None
    header: bool | None = None  # Whether a table's first row has the column names.
    group_by: tuple[str, ...] = ()
    order_by: str | None = None
    other_columns: tuple[str, ...] = ()  # Columns requested for a role other than text, such as the label.
    trained_columns: tuple[str, ...] = ()  # The text columns of a model's training table.

    @property
    def column_names(self) -> list[str]:
        """The names of all requested columns. Header detection treats a row that contains one as the header."""
        order_by = [self.order_by] if self.order_by else []
        return [*(self.columns or self.trained_columns), *self.other_columns, *self.group_by, *order_by]

    @classmethod
    def from_keywords(
        cls,
        column: ColumnSelector | None = None,
        encoding: str | None = None,
        separator: str | None = None,
        header: bool | None = None,
        group_by: ColumnSelector | None = None,
        order_by: str | int | None = None,
        **unknown_keywords: object,
    ) -> Self:
        """Validate the read keywords of a public function, and convert them to `ReadOptions`."""
        validate_parameter_names(unknown_keywords, READ_KEYWORDS)
        if order_by is not None and group_by is None:
            raise Kw2vError("`order_by` sorts the items of each group. Add `group_by`, or remove `order_by`.")
        if separator in ("tab", "\\t"):
            separator = "\t"
        if separator is not None and (len(separator) != 1 or separator in '"\r\n'):
            raise Kw2vError(f"`separator` must be one character or 'tab', got {format_value(separator)}.")
        if not isinstance(header, bool | None):
            raise Kw2vError(f"`header` must be True or False, got {format_value(header)}.")
        return cls(
            _to_column_names(column), encoding, separator, header, _to_column_names(group_by), to_column_name(order_by)
        )
