"""A decoded text stream, read by lines or in blocks."""

import io
import itertools
import re
from collections.abc import Iterator

from kw2v.errors import Kw2vError
from kw2v.files.cell_types import MAX_CELL_LENGTH

HEAD_LENGTH = 2**16
PARAGRAPH_END = r"\n(?:[ \t]*\n)+"
_WRAP_WIDTHS = range(40, 133)


class TextFile:
    """An open text file. Each iteration starts from its beginning, so `stream` must be seekable."""

    def __init__(self, name: str, input_path: str, stream: io.TextIOWrapper) -> None:
        self.name = name
        self.input_path = input_path
        self.notes = [] if stream.encoding.lower().startswith("utf-8") else [stream.encoding]
        self.head = stream.read(HEAD_LENGTH)  # The sample from which the format is detected.
        self._stream = stream

    def _validate_line_length(self, length: int, max_length: int) -> None:
        if length > max_length:
            raise Kw2vError(f"{self.name} has a line that exceeds the limit of {max_length:,} characters. Split it.")

    def _iter_line_blocks(self, max_length: int) -> Iterator[io.StringIO]:
        self._stream.seek(0)
        while text := self._stream.read(HEAD_LENGTH):
            line_end = self._stream.readline(max_length + 1)
            self._validate_line_length(len(line_end), max_length)
            yield io.StringIO(text + line_end, newline="")

    def iter_lines(self, max_length: int = MAX_CELL_LENGTH) -> Iterator[str]:
        """Iterate over the lines, with their terminators. Raise `Kw2vError` for a line longer than `max_length`."""
        return itertools.chain.from_iterable(self._iter_line_blocks(max_length))

    def is_hard_wrapped(self) -> bool:
        """Return True if blank lines separate paragraphs whose lines break only where the next word would not fit."""
        paragraphs = [paragraph.split("\n") for paragraph in re.split(PARAGRAPH_END, self.head.strip())]
        line_pairs = [pair for lines in paragraphs for pair in itertools.pairwise(lines) if pair[1].strip()]
        if len(paragraphs) < 2 or len(line_pairs) < 5:
            return False
        width = sorted(len(line) for line, _ in line_pairs)[len(line_pairs) * 9 // 10]
        full_line_count = sum(len(line) + 1 + len(next_line.split()[0]) > 0.9 * width for line, next_line in line_pairs)
        sentence_end_count = sum(line.rstrip().endswith((".", "!", "?")) for line, _ in line_pairs)
        return width in _WRAP_WIDTHS and full_line_count > 0.7 * len(line_pairs) > 2 * sentence_end_count

    def iter_blocks(self, size: int, terminator: str, allow_split: bool) -> Iterator[tuple[str, bool]]:
        """Yield (block, is_continuation), where each block has about `size` characters and ends at a `terminator`.

        With `allow_split`, text that exceeds `size` without a `terminator` is split at a space, and `is_continuation`
        is True for the block after the split.
        """
        self._stream.seek(0)
        text = ""
        is_continuation = False
        while chunk := self._stream.read(size):
            text += chunk
            terminator_index = text.rfind(terminator)
            if len(text) >= size and (terminator_index >= 0 or allow_split):
                end = terminator_index + len(terminator) if terminator_index >= 0 else text.rfind(" ") + 1 or len(text)
                yield text[: terminator_index if terminator_index >= 0 else end], is_continuation
                text = text[end:]
                is_continuation = terminator_index < 0
            self._validate_line_length(len(text), MAX_CELL_LENGTH)
        if text:
            yield text.removesuffix("\n"), is_continuation
