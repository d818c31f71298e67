"""Selecting the keywords that distinguish each topic from the others."""

import functools
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa
import stopwordsiso

from kw2v.arrays import to_string_array
from kw2v.documents.terms import SOUTHEAST_ASIAN_RANGES, fold_text
from kw2v.files.arrow_columns import to_strings
from kw2v.text.batch_tokenizer import get_surface_form
from kw2v.text.phrases import FUNCTION_WORDS
from kw2v.text.tokenizer_config import detect_language_traits
from kw2v.text.vocabulary import Vocabulary

_KEYWORD_COUNT = 8
_CANDIDATE_COUNT = 500  # The number of a topic's most frequent terms that are scored.
# The minimum ratio of in-topic frequency to the median of the other topics. It excludes unlisted function words.
_MIN_LIFT = 4
_MIN_STOP_WORD_COVERAGE = 0.08  # A stop word list applies if it matches this fraction of a topic's terms.
# The English list of stopwords-iso has content words such as "computer" and "fire".
_ENGLISH_STOP_WORDS = FUNCTION_WORDS | set(
    """although always among another anybody anyone anything around cannot either else even ever every everyone
    everything few get getting got herself himself however itself many mine much myself neither never nor nothing
    onto ours per please really shall since someone something still themselves though toward towards unless upon us via
    whether whose within without yours yourself cant didnt doesnt dont im isnt ive wont""".split()
)
_WORD_JOINERS = re.compile("['_]")

# Chinese, Japanese and Thai have no spaces, so the candidates are substrings of these units: a Han character, or a
# consonant with its vowels and marks.
_UNSPACED_RUN = re.compile(f"[\u3400-\u9fff]+|[{SOUTHEAST_ASIAN_RANGES}]+")
_UNIT = re.compile(
    "[\u0e40-\u0e44\u0ec0-\u0ec4]?.[\u0e30-\u0e3a\u0e45-\u0e4e\u0eb0-\u0ebc\u0ec8-\u0ecd\u102b-\u103e\u17b6-\u17d3]*"
)
_FIRST_HAN_CHARACTER = "\u3400"
_MAX_HAN_UNITS = 6
_MAX_ALPHABETIC_UNITS = 12
_CHINESE_FUNCTION_WORDS = re.compile("[的了吗吧呢啊是也都就很和在我你他她这那还又太才]|非常|比较|有点|已经|特别|稍微")
_HIRAGANA = re.compile("[\u3041-\u309f]")
_MIN_EXTENSION_FRACTION = 0.7  # A substring is a fragment if a longer one has this fraction of its occurrences.


@functools.cache
def _load_stop_word_lists() -> list[frozenset[str]]:
    lists = {language: stopwordsiso.stopwords(language) for language in sorted(stopwordsiso.langs())}
    lists["en"] = _ENGLISH_STOP_WORDS | {word for word in lists["en"] if "'" in word}
    return [frozenset(fold_text("\n".join(words), keep_accents=True).split("\n")) for words in lists.values()]


def _detect_stop_words(term_counts: dict[str, int]) -> frozenset[str]:
    """Return the union of the stop word lists of the languages detected in `term_counts`."""
    stop_words: frozenset[str] = frozenset()
    total_count = sum(term_counts.values())

    def count_new_matches(words: frozenset[str]) -> int:
        return sum(term_counts[term] for term in (term_counts.keys() & words) - stop_words)

    while True:
        words = max(_load_stop_word_lists(), key=count_new_matches)
        if count_new_matches(words) <= _MIN_STOP_WORD_COVERAGE * total_count:
            return stop_words
        stop_words |= words


def _iter_substrings(text: str) -> Iterator[str]:
    for run in _UNSPACED_RUN.findall(_CHINESE_FUNCTION_WORDS.sub(" ", text)):
        units = _UNIT.findall(run)
        max_size = _MAX_HAN_UNITS if run >= _FIRST_HAN_CHARACTER else _MAX_ALPHABETIC_UNITS
        for size in range(2, max_size + 1):
            yield from map("".join, zip(*(units[start:] for start in range(size)), strict=False))


def _find_fragments(term_counts: Counter[str]) -> set[str]:
    """Return the substrings with at least `_MIN_EXTENSION_FRACTION` of their count inside one longer term."""
    fragments: set[str] = set()
    for term, count in term_counts.items():
        if count > 1 and _UNSPACED_RUN.match(term):
            units = _UNIT.findall(term)
            parts = "".join(units[1:]), "".join(units[:-1])
            fragments.update(part for part in parts if count >= _MIN_EXTENSION_FRACTION * term_counts[part])
    return fragments


def _iter_row_terms(documents: pa.Array, vocabulary: Vocabulary) -> Iterator[Iterable[str]]:
    """Yield the distinct terms of each document: its tokens or, for text without spaces, its substrings."""
    batch = vocabulary.tokenize_batch(documents)
    words = [get_surface_form(token, vocabulary.tokenizer_config) for token in batch.unique_tokens.to_pylist()]
    token_lists = batch._replace(unique_tokens=to_string_array(words)).to_lists()
    has_word_boundaries = pa.types.is_large_list(documents.type)
    texts = to_strings(documents).to_pylist()
    has_word_boundaries |= detect_language_traits(texts[:: len(texts) // 1000 + 1]).is_segmented
    for tokens, text in zip(token_lists, texts, strict=True):
        if has_word_boundaries or not _UNSPACED_RUN.search(text):
            yield dict.fromkeys(tokens).keys()
        else:
            spaced_tokens = (token for token in tokens if not (_UNSPACED_RUN.search(token) or _HIRAGANA.match(token)))
            yield dict.fromkeys([*spaced_tokens, *_iter_substrings(text)]).keys()


def _select_candidates(term_counts: Counter[str], excluded_terms: set[str], min_count: int) -> list[str]:
    frequent_terms = {
        term: count for term, count in term_counts.most_common(4 * _CANDIDATE_COUNT) if count >= min_count
    }
    folded = {term: fold_text(term, keep_accents=True) for term in frequent_terms}
    stop_words = _detect_stop_words({folded[term]: count for term, count in frequent_terms.items()})
    # These lists always apply: substrings outnumber words, so the lists never reach `_MIN_STOP_WORD_COVERAGE`.
    unspaced_stop_words = stopwordsiso.stopwords(("zh", "ja"))
    thai_stop_words = tuple(stopwordsiso.stopwords("th"))

    def is_content_word(term: str) -> bool:
        parts = _WORD_JOINERS.split(folded[term])
        is_function_word = (
            folded[term] in stop_words
            or (len(parts) > 1 and all(part in stop_words or len(part) == 1 for part in parts))
            or term in unspaced_stop_words
            or term.startswith(thai_stop_words)
            or term.endswith(thai_stop_words)
        )
        is_word = any(map(str.isalpha, term)) and not (len(term) == 1 and term.isascii())
        return is_word and not is_function_word and term not in excluded_terms

    return list(filter(is_content_word, frequent_terms))[:_CANDIDATE_COUNT]


def _has_overlap(first: str, second: str) -> bool:
    """Return whether two terms differ only by a clitic, or are unspaced substrings that share two or three letters."""
    if not _UNSPACED_RUN.match(first):
        return max(first.split("'"), key=len) == max(second.split("'"), key=len)
    size = 2 if first >= _FIRST_HAN_CHARACTER else 3
    return any(first[start : start + size] in second for start in range(len(first) - size + 1))


def select_keywords(topic_documents: Sequence[pa.Array], vocabulary: Vocabulary) -> list[list[str]]:
    """Return the content words that best distinguish each topic's documents from the other topics'."""
    row_terms = _iter_row_terms(pa.concat_arrays(topic_documents), vocabulary)
    sizes = np.array(list(map(len, topic_documents)))
    term_counts = [Counter(itertools.chain.from_iterable(itertools.islice(row_terms, size))) for size in sizes]
    topic_keywords = []
    for topic, counts in enumerate(term_counts):
        candidates = _select_candidates(counts, _find_fragments(counts), min(2, sizes[topic]))
        candidates = candidates or _select_candidates(counts, set(), 1)
        row_counts = np.array([[topic_term_counts[term] for term in candidates] for topic_term_counts in term_counts])
        fractions = row_counts / sizes[:, None]
        other_fractions = (row_counts.sum(axis=0) - row_counts[topic] + 0.5) / (sizes.sum() - sizes[topic] + 1)
        scores = fractions[topic] * np.log(fractions[topic] / other_fractions)
        has_lift = (scores > 0) & (fractions[topic] >= _MIN_LIFT * np.median(np.delete(fractions, topic, 0), axis=0))
        keywords: list[str] = []
        for index in np.argsort(-scores, kind="stable").tolist():
            term = candidates[index]
            if (has_lift[index] or not has_lift.any()) and not any(_has_overlap(term, keyword) for keyword in keywords):
                keywords.append(term)
            if len(keywords) == _KEYWORD_COUNT:
                break
        topic_keywords.append(keywords)
    return topic_keywords
