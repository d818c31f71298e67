"""Scores vectors on word analogies, word similarity and word categories, with the coverage of each test."""

import csv
import operator
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, TypedDict

import numpy as np

from kw2v.analysis import builtin_analogies
from kw2v.arrays import FloatArray, IntArray
from kw2v.errors import Kw2vError, format_value
from kw2v.files.cell_types import normalize_column_name
from kw2v.files.paths import PathLike
from kw2v.files.reading.input_files import list_input_files
from kw2v.files.reading.numbers import parse_decimal
from kw2v.settings import validate_number
from kw2v.storage.loading import VectorsLike, resolve_vectors
from kw2v.vectors.neighbours import CosineSearch, l2_normalize
from kw2v.vectors.word_vectors import WordVectors

type AnalogySections = dict[str, list[Sequence[str]]]  # A question is four words: a is to b as c is to d.
type ScoredPairs = Sequence[tuple[str, str, float]]

DEFAULT_RESTRICT_VOCAB = 300_000
_NEIGHBOUR_COUNT = 5
_FORMAT_HINT = "Expected four words on each line, two words and a score on each, or the header category,word."
_ID_COLUMN_NAMES = ("id", "index", "no", "pairid", "unnamed0")


class Score(TypedDict, total=False):
    name: str
    kind: str  # "analogies", "similarity" or "categories"
    accuracy: float | None
    correct: int
    spearman: float | None
    precision: float | None
    answered: int
    total: int
    coverage: float
    sections: dict[str, Score]


class EvaluationSet(NamedTuple):
    sections: AnalogySections
    pairs: ScoredPairs


def get_metric(score: Score) -> tuple[str, float | None]:
    """Return the name and value of the metric of `score`. The value is None if too few words were covered."""
    name = next(name for name in ("accuracy", "spearman", "precision") if name in score)
    return name, score.get(name)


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
        self.counts = vectors.counts
        self._search = CosineSearch(self.unit_vectors)

    def find_rows(self, questions: Iterable[Sequence[str]], words_per_question: int) -> IntArray:
        """Return the row of each word of each question, or -1 for an out-of-vocabulary word."""
        rows = [self._word_rows.get(self._fold_case(word), -1) for question in questions for word in question]
        return np.array(rows, int).reshape(-1, words_per_question)

    def find_nearest(self, directions: FloatArray, query_rows: IntArray, count: int) -> list[list[int]]:
        """Return the `count` rows nearest to each of `directions`, excluding the case variants of its `query_rows`."""
        excluded_rows = [
            [variant for row in rows for variant in self._variant_rows[row]] for rows in query_rows.tolist()
        ]
        matches = self._search.find_nearest(directions, excluded_rows, count)
        return [[self._canonical_rows[row] for row in rows.tolist()] for rows, _ in matches]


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
        a, b, c = candidates.unit_vectors[rows[:, :3].T]
        predictions = candidates.find_nearest(b - a + c, rows[:, :3], 1)
        counts = sum(map(operator.eq, predictions, rows[:, 3:].tolist(), strict=True)), len(rows), len(questions)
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


def _score_categories(
    candidates: _CandidateWords, categories: Mapping[str, set[str]], min_count: int, name: str
) -> Score:
    """Score each word by the fraction of its nearest neighbours that are in one of its `categories`."""
    related_rows: dict[int, set[int]] = {}
    for words in categories.values():
        member_rows = set(candidates.find_rows([list(words)], 1).ravel().tolist()) - {-1}
        for row in member_rows:
            related_rows.setdefault(row, set()).update(member_rows)
    counts = candidates.counts
    rows = np.array([row for row in related_rows if counts is None or counts[row] >= min_count], int)
    neighbour_lists = candidates.find_nearest(candidates.unit_vectors[rows], rows[:, None], _NEIGHBOUR_COUNT)
    is_related = [
        neighbour in related_rows[row]
        for row, neighbours in zip(rows.tolist(), neighbour_lists, strict=True)
        for neighbour in neighbours
    ]
    word_count = len({word.casefold() for words in categories.values() for word in words})
    return Score(
        name=name,
        kind="categories",
        precision=float(np.mean(is_related)) if is_related else None,
        answered=len(rows),
        total=word_count,
        coverage=len(rows) / word_count,
    )


def _parse_categories(lines: Sequence[str]) -> dict[str, set[str]]:
    """Return the words of each category. The result is empty unless the header has `category` and `word`."""
    separator = max("\t;,", key="".join(lines[:1]).count)
    records = csv.DictReader(lines, delimiter=separator, restval="", skipinitialspace=True)
    records.fieldnames = list(map(normalize_column_name, records.fieldnames or ()))
    categories: dict[str, set[str]] = {}
    for record in records if {"category", "word"} <= set(records.fieldnames) else ():
        if (category := record["category"].strip()) and (word := "_".join(record["word"].split())):
            categories.setdefault(category, set()).add(word)
    return categories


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
        elif not is_first_line:  # The first line may be a header.
            raise Kw2vError(
                f"{filename}, line {line_number}: cannot parse {format_value(line.strip())}. {_FORMAT_HINT}"
            )
        is_first_line = False
    if not sections and not pairs:
        raise Kw2vError(f"{filename} has no questions. {_FORMAT_HINT}")
    return EvaluationSet(sections, pairs)


def evaluate(
    vectors: VectorsLike,
    *paths: PathLike,
    restrict_vocab: int = DEFAULT_RESTRICT_VOCAB,
    all_words: bool = False,
    min_count: int = 0,
) -> list[Score]:
    """Score word vectors on analogies, word similarity or word categories.

    Matching ignores case. A question with an out-of-vocabulary word is skipped, which lowers the `coverage`.

    Args:
        vectors: `WordVectors`, or a path that `kw2v.load` opens.
        *paths: Test files, or directories of them; by default, a built-in set of English analogies. Each line has
            four words (a is to b as c is to d), or two words and their similarity. Or the file is a CSV or TSV table
            with the columns `category` and `word`.
        restrict_vocab: Use only this many of the most frequent words.
        all_words: Also use pretrained words that are not in the corpus.
        min_count: For categories, score only the words with this many occurrences. Any word can be a neighbour.

    Returns:
        A dict for each file, with `name`, `kind`, `answered`, `total`, `coverage` and one metric: `accuracy` for
        analogies, `spearman` for similarity, or `precision` for categories. Precision is the fraction of a word's
        five nearest neighbours that are in one of its categories. A metric is None if too few words are covered.

    Raises:
        Kw2vError: If a file has none of these formats.

    Example:

    >>> vectors = WordVectors(["man", "woman", "king", "queen"], [[1, 0], [1, 1], [3, 0], [3, 1]])
    >>> evaluate(vectors)[0]["accuracy"]
    1.0
    """
    min_count = validate_number("min_count", min_count, int, 0, 2**62)
    vectors = resolve_vectors(vectors)
    restrict_vocab = validate_number("restrict_vocab", restrict_vocab, int, 1, 2**62)
    candidates = _CandidateWords(vectors if all_words else vectors.of_corpus(), restrict_vocab)
    if not paths:
        return [_score_analogies(candidates, builtin_analogies.build_analogies(), builtin_analogies.NAME)]
    scores = []
    for file in (file for path in paths for file in list_input_files(path)):
        with file.open_text() as stream:
            lines = list(stream)
        name = os.path.basename(file.name)
        if categories := _parse_categories(lines):
            scores.append(_score_categories(candidates, categories, min_count, name))
            continue
        sections, pairs = parse_test_file(lines, file.name)
        scores.append(_score_pairs(candidates, pairs, name) if pairs else _score_analogies(candidates, sections, name))
    return scores
