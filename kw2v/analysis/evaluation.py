"""Scores vectors on word analogies and word similarity, with the coverage of each test."""

import os
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypedDict

import numpy as np

from kw2v.analysis import builtin_analogies
from kw2v.arrays import FloatArray, IntArray
from kw2v.errors import Kw2vError, format_value
from kw2v.files.cell_types import normalize_column_name
from kw2v.files.input_files import list_input_files
from kw2v.files.numbers import parse_decimal
from kw2v.files.paths import PathLike
from kw2v.settings import validate_number
from kw2v.storage.loading import VectorsLike, resolve_vectors
from kw2v.vectors.neighbours import CosineSearch, l2_normalize
from kw2v.vectors.word_vectors import WordVectors

type AnalogySections = dict[str, list[Sequence[str]]]  # A question is four words: a is to b as c is to d.
type ScoredPairs = Sequence[tuple[str, str, float]]

DEFAULT_RESTRICT_VOCAB = 300_000
_ID_COLUMN_NAMES = ("id", "index", "no", "pairid", "unnamed0")


class Score(TypedDict, total=False):
    name: str
    kind: str  # "analogies" or "similarity"
    accuracy: float | None
    correct: int
    spearman: float | None
    answered: int
    total: int
    coverage: float
    sections: dict[str, Score]


class EvaluationSet(NamedTuple):
    sections: AnalogySections
    pairs: ScoredPairs


class _CandidateWords:
    """The `restrict_vocab` most frequent words. All case variants of a word map to its most frequent variant's row."""

    def __init__(self, vectors: WordVectors, restrict_vocab: int) -> None:
        self._fold_case = vectors.vocabulary.tokenizer_config.fold_case
        self._word_rows: dict[str, int] = {}
        folded_words = map(self._fold_case, vectors.words[:restrict_vocab])
        self._canonical_rows = [self._word_rows.setdefault(word, row) for row, word in enumerate(folded_words)]
        self._variant_rows: dict[int, list[int]] = {}
        for row, canonical_row in enumerate(self._canonical_rows):
            self._variant_rows.setdefault(canonical_row, []).append(row)
        self.unit_vectors = l2_normalize(vectors.matrix[:restrict_vocab])
        self._search = CosineSearch(self.unit_vectors)

    def find_rows(self, questions: Iterable[Sequence[str]], words_per_question: int) -> IntArray:
        """Return the row of each word of each question, or -1 for an out-of-vocabulary word."""
        rows = [self._word_rows.get(self._fold_case(word), -1) for question in questions for word in question]
        return np.array(rows, int).reshape(-1, words_per_question)

    def predict_analogies(self, query_rows: IntArray) -> IntArray:
        """For each (a, b, c), return the row nearest to b - a + c, excluding a, b and c, or -1 if no row remains."""
        a, b, c = self.unit_vectors[query_rows.T]
        excluded_rows = [
            [variant for row in rows for variant in self._variant_rows[row]] for rows in query_rows.tolist()
        ]
        matches = self._search.find_nearest(b - a + c, excluded_rows, 1)
        return np.array([self._canonical_rows[rows[0]] if len(rows) else -1 for rows, _ in matches], int)


def _make_analogy_score(correct_count: int, evaluated_count: int, question_count: int) -> Score:
    return Score(
        accuracy=correct_count / evaluated_count if evaluated_count else None,
        correct=correct_count,
        answered=evaluated_count,
        total=question_count,
        coverage=evaluated_count / max(question_count, 1),
    )


def _score_analogies(candidates: _CandidateWords, sections: AnalogySections, name: str) -> Score:
    section_scores = {}
    totals = np.zeros(3, int)
    for section, questions in sections.items():
        rows = candidates.find_rows(questions, 4)
        rows = rows[(rows >= 0).all(axis=1)]
        counts = int(np.sum(candidates.predict_analogies(rows[:, :3]) == rows[:, 3])), len(rows), len(questions)
        section_scores[section] = _make_analogy_score(*counts)
        totals += counts
    return {"name": name, "kind": "analogies", **_make_analogy_score(*totals.tolist()), "sections": section_scores}


def _rank_values(values: FloatArray) -> FloatArray:
    """Return ranks, with the mean rank for ties. Importing `scipy.stats.rankdata` takes longer than an evaluation."""
    _, inverse, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (np.cumsum(counts) - counts / 2)[inverse]


def _score_pairs(candidates: _CandidateWords, pairs: ScoredPairs, name: str) -> Score:
    rows = candidates.find_rows((pair[:2] for pair in pairs), 2)
    is_covered = (rows >= 0).all(axis=1)
    cosines = np.einsum("ij,ij->i", *candidates.unit_vectors[rows[is_covered].T])
    rankings = [_rank_values(cosines), _rank_values(np.array([score for *_, score in pairs])[is_covered])]
    has_variance = all(len(set(ranks)) > 1 for ranks in rankings)
    return Score(
        name=name,
        kind="similarity",
        spearman=float(np.corrcoef(np.array(rankings))[0, 1]) if has_variance else None,
        answered=len(cosines),
        total=len(pairs),
        coverage=float(is_covered.mean()),
    )


def _split_fields(line: str) -> list[str]:
    separator = next((candidate for candidate in "\t;," if line.count(candidate) > 1), None)
    return [field.strip(' "') for field in line.strip().strip(",;").split(separator)]


def _starts_with_row_number(fields: list[str]) -> bool:
    """Return True if `fields` is a row number followed by an analogy question, or by a word pair and its score."""
    if len(fields) < 4 or not fields[0].isdigit() or parse_decimal(fields[2], ",") is not None:
        return False
    return len(fields) > 4 or parse_decimal(fields[3], ",") is not None


def parse_test_file(lines: Iterable[str], filename: str) -> EvaluationSet:
    """Parse analogies (four words on each line, under `: section` lines) or word pairs with scores."""
    sections: AnalogySections = {}
    pairs = []
    section = "all"
    is_first_line = True
    has_id_column = False
    for line_number, line in enumerate(lines, 1):
        if not line.strip() or line.startswith("#"):
            continue
        fields = _split_fields(line)
        has_id_column |= is_first_line and normalize_column_name("".join(fields[:1])) in _ID_COLUMN_NAMES
        fields = fields[has_id_column or _starts_with_row_number(fields) :]
        score = next((value for field in fields[2:] if (value := parse_decimal(field, ",")) is not None), None)
        if line.startswith(":"):
            section = line[1:].strip()
        elif score is not None and not sections and section == "all":
            # The MEN data set's lemma form appends a part-of-speech suffix (-n, -v or -j) to each word.
            first_word, second_word = (re.sub(r"-[nvj]$", "", word).replace(" ", "_") for word in fields[:2])
            pairs.append((first_word, second_word, score))
        elif len(fields) == 4 and not pairs and not (is_first_line and fields[0].lower().startswith("word")):
            sections.setdefault(section, []).append(fields)
        elif len(fields) == 2 and not (is_first_line or sections or pairs):
            raise Kw2vError(f"{filename} has pairs without scores, as in BATS. Write analogies as four words a line.")
        elif not is_first_line:  # The first line may be a header.
            expected = " or ".join(["four words"] * (not pairs) + ["two words and a score"] * (not sections))
            raise Kw2vError(
                f"{filename}, line {line_number}: expected {expected}, got {format_value(line.strip())}. "
                "Correct or remove the line."
            )
        is_first_line = False
    if not sections and not pairs:
        raise Kw2vError(f"{filename} has no questions. Expected four words, or two words and a score, on each line.")
    return EvaluationSet(sections, pairs)


def evaluate(
    vectors: VectorsLike, *paths: PathLike, restrict_vocab: int = DEFAULT_RESTRICT_VOCAB, all_words: bool = False
) -> list[Score]:
    """Score `vectors`, or the model at that path, on each file in `paths`, or on the built-in analogies.

    Only the `restrict_vocab` most frequent words are used. A question with any other word is skipped, which lowers
    the score's `coverage`. Words that are not in the corpus are used only with `all_words`.
    """
    vectors = resolve_vectors(vectors)
    restrict_vocab = validate_number("restrict_vocab", restrict_vocab, int, 1, 2**62)
    candidates = _CandidateWords(vectors if all_words else vectors.of_corpus(), restrict_vocab)
    if not paths:
        return [_score_analogies(candidates, builtin_analogies.build_analogies(), builtin_analogies.NAME)]
    scores = []
    for file in (file for path in paths for file in list_input_files(path)):
        with file.open_text() as lines:
            sections, pairs = parse_test_file(lines, file.name)
        name = os.path.basename(file.name)
        scores.append(_score_pairs(candidates, pairs, name) if pairs else _score_analogies(candidates, sections, name))
    return scores
