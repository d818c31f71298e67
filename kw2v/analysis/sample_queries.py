"""Selects the words and queries that illustrate a model, in any language, for summaries, pages and plots."""

from collections.abc import Mapping

import numpy as np

from kw2v.analysis.builtin_analogies import build_analogies
from kw2v.vectors.word_vectors import WordVectors

_MIN_LARGE_CORPUS_TOKENS = 5_000_000  # Analogy accuracy is about 0.2 with 1 million tokens, and 0.45 with 17 million.
_SEED_CANDIDATE_COUNT = 400
_QUESTIONS_PER_SECTION = 16
_MIN_SECTION_ACCURACY = 0.6
_RESTRICT_VOCAB = 10_000
_ENGLISH_FUNCTION_WORDS = "the and of to with that this for from you are it my how what is was".split()
_MIN_ENGLISH_FRACTION = 0.07


def estimate_function_word_count(vocabulary_size: int) -> int:
    """Estimate how many of a vocabulary's most frequent words are function words."""
    return min(vocabulary_size // 30, 100)


def select_shareable_words(vectors: WordVectors) -> WordVectors:
    """Return the corpus words that occur in more than one document. The others may be passwords or names.

    If fewer than two words remain, or `vectors` has no document counts, exclude only the words that occur once. If that
    also leaves fewer than two, exclude none.
    """
    vectors = vectors.of_corpus()
    for counts in (vectors.document_counts, vectors.counts):
        if counts is not None and len(rows := np.flatnonzero(counts != 1)) >= 2:
            return vectors if len(rows) == len(vectors) else vectors.subset(rows)
    return vectors


def select_word_groups(vectors: WordVectors, group_count: int, group_size: int) -> list[list[str]]:
    """Return mutually dissimilar groups, each a frequent word followed by its close neighbours."""
    candidates = vectors.words[estimate_function_word_count(len(vectors)) :][:_SEED_CANDIDATE_COUNT]
    seed_words = list(filter(str.isalpha, candidates)) or vectors.words[:_SEED_CANDIDATE_COUNT]
    neighbour_lists = vectors.most_similar_batch(seed_words, group_size - 1, _RESTRICT_VOCAB)
    mean_similarities = [
        np.mean([score * word.isalpha() for word, score in neighbours] or [0]) for neighbours in neighbour_lists
    ]
    groups: list[list[str]] = []
    for index in np.argsort(mean_similarities)[::-1]:
        group = [seed_words[index], *(word for word, _ in neighbour_lists[index])]
        if all(
            set(group).isdisjoint(selected_group)
            and vectors.similarity(group[0], selected_group[0]) < mean_similarities[index] / 2
            for selected_group in groups
        ):
            groups.append(group)
        if len(groups) == group_count:
            break
    return groups


def select_supported_analogies(vectors: WordVectors, max_count: int) -> list[list[str]]:
    """Return up to `max_count` analogies [a, b, c, predicted word], one per built-in section.

    A section is included only if the model's accuracy on it is at least `_MIN_SECTION_ACCURACY`.
    """
    analogies = []
    for section in build_analogies().values():
        covered_questions = [
            question for question in section if all(word in vectors.vocabulary.token_to_id for word in question)
        ]
        questions = covered_questions[:: 1 + len(covered_questions) // _QUESTIONS_PER_SECTION]
        predictions = [
            [word for word, _ in vectors.most_similar([b, c], [a], 1, _RESTRICT_VOCAB)] for a, b, c, _ in questions
        ]
        is_correct = [words == [question[3]] for question, words in zip(questions, predictions, strict=True)]
        has_enough_questions = len(questions) >= _QUESTIONS_PER_SECTION // 2
        if has_enough_questions and np.mean(is_correct) >= _MIN_SECTION_ACCURACY and predictions[0]:
            analogies.append([*questions[0][:3], *predictions[0]])
    return analogies[:max_count]


def get_corpus_advice(
    vectors: WordVectors, statistics: Mapping[str, object], read_options: Mapping[str, object]
) -> str | None:
    """Return the advice to use pretrained vectors, if `vectors` were trained from scratch on a small text corpus.

    Grouped rows, and words that mostly contain digits, are items rather than words of a language.
    """
    if vectors.counts is None or "pretrained" in statistics or vectors.counts.sum() >= _MIN_LARGE_CORPUS_TOKENS:
        return None
    has_digit = [any(map(str.isdigit, word)) for word in vectors.words]
    if read_options.get("group_by") or np.average(has_digit, weights=vectors.counts) > 0.5:
        return None
    source = "english" if is_english(vectors) else "with vectors of the corpus's language, such as fastText's"
    return f"This corpus is too small to learn general meanings. For better vectors, add --pretrained {source}."


def is_english(vectors: WordVectors) -> bool:
    """Return True if English function words are a large fraction of the corpus's tokens. False without counts."""
    if vectors.counts is None:
        return False
    function_word_count = sum(vectors.get_vecattr(word, "count") for word in _ENGLISH_FUNCTION_WORDS if word in vectors)
    return bool(function_word_count > _MIN_ENGLISH_FRACTION * vectors.counts.sum())
