"""Statistics of a read: each file, row, line and text column is either read or counted under a skip reason."""

import enum
import os
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field


class SkipReason(enum.Enum):
    """Why input was skipped. The values are public and stored as the keys of `left_out`, so they must not change.

    Each begins with a plural noun. `{}` is replaced by the argument of `record_skipped`.
    """

    MODEL_DIRECTORY = "folders that hold a model"
    UNFOLLOWED_LINK = "links that were not followed"
    UNSUPPORTED_FILE = "files of no known kind"
    NOTES_FILE = "files of notes, such as a README"
    FILE_OUTSIDE_CLASS_DIRECTORIES = "files outside the classes' folders"
    HIDDEN_SHEET = "sheets that are hidden"
    OTHER_SHEET = "sheets with other columns"
    KEY_OUTSIDE_RECORDS = "keys outside the records"
    UNUSED_TEXT_COLUMN = "columns of other text"
    LINE_ABOVE_TABLE = "lines above the table"
    BLANK_LINE = "lines that are blank"
    SUBHEADER_ROW = "rows that continue the header"
    EMPTY_ROW = "rows that are empty"
    TOTAL_ROW = "rows of totals"
    INCOMPLETE_GROUP_ROW = "rows without their item, group or time"
    ROW_WITHOUT_TEXT = "rows without text"
    ROW_WITHOUT_DATE = "rows without a date"
    ROW_WITHOUT_PRICE = "rows without a price"
    OTHER_TICKER_ROW = "rows of other stocks"
    RARE_TOKEN = "tokens of words seen under {} times"
    OOV_TOKEN = "tokens outside the vocabulary"
    FILTERED_TOKEN = "tokens like a long number, an e-mail address or an overlong word"
    STOP_WORD = "tokens of stop words"
    EMPTY_DOCUMENT = "documents with no kept word"
    SHORT_DOCUMENT = "documents shorter than {}"


_SINGULAR_VERBS = {"are": "is", "were": "was", "hold": "holds", "continue": "continues"}


def _make_singular(reason: str) -> str:
    """Return `reason` with its first noun, and the verb of any relative clause, in the singular."""
    reason = re.sub(r"s\b", "", reason, count=1)
    return re.sub(r"^(\w+ that) (\w+)", lambda match: f"{match[1]} {_SINGULAR_VERBS.get(match[2], match[2])}", reason)


def format_skipped_counts(skipped_counts: Mapping[str, int]) -> list[str]:
    """Return a "COUNT REASON" string for each entry."""
    return [f"{count:,} {_make_singular(reason) if count == 1 else reason}" for reason, count in skipped_counts.items()]


@dataclass
class ReadStatistics:
    """Counts of the input that was read and skipped.

    With `for_storage`, the methods omit directory and column names, which may be private.
    """

    skipped_files: list[str] = field(default_factory=list)  # Shown in the terminal, but never saved with a model.
    skipped_counts: Counter[tuple[SkipReason, object]] = field(default_factory=Counter)
    _file_counts: Counter[tuple[str, str]] = field(default_factory=Counter)

    def record_file(self, input_path: str, *details: str) -> None:
        """Count one file or sheet of `input_path`. `details` describe how it was read."""
        self._file_counts[input_path, "; ".join(details)] += 1

    def record_skipped(self, count: int, reason: SkipReason, argument: object = None) -> None:
        if count:
            self.skipped_counts[reason, argument] += int(count)

    def format_sources(self, for_storage: bool = False) -> list[str]:
        if for_storage:
            return list(dict.fromkeys(os.path.basename(input_path) for input_path, _ in self._file_counts))
        return [
            f"{input_path} ({f'{count:,} files; ' * (count > 1)}{details})"
            for (input_path, details), count in self._file_counts.items()
        ]

    def get_skipped_counts(self, for_storage: bool = False) -> dict[str, int]:
        counts: Counter[str] = Counter()
        for (reason, argument), count in self.skipped_counts.items():
            has_column_names = reason is SkipReason.UNUSED_TEXT_COLUMN and not for_storage
            counts[f"{reason.value} ({argument})" if has_column_names else reason.value.format(argument)] += count
        return dict(counts)

    def format_summary(self, for_storage: bool = False) -> str:
        skipped = "; ".join(format_skipped_counts(self.get_skipped_counts(for_storage)))
        return ", ".join(self.format_sources(for_storage)) + (skipped and f", skipping {skipped}")
