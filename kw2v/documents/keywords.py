"""Selecting the keywords and phrases that distinguish each topic from the others, and naming topics by them."""

import functools
import itertools
import re
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import stopwordsiso

from kw2v.arrays import to_string_array
from kw2v.documents.terms import IDEOGRAPHIC_RANGES, SOUTHEAST_ASIAN_RANGES, fold_text
from kw2v.files.arrow_columns import to_strings
from kw2v.text.batch_tokenizer import get_surface_form
from kw2v.text.phrases import FUNCTION_WORDS
from kw2v.text.tokenizer_config import detect_language_traits
from kw2v.text.vocabulary import Vocabulary

type RowTerms = tuple[str, ...]  # A text's terms in order. An empty string is a boundary that no phrase crosses.

_KEYWORD_COUNT = 8
_NAME_KEYWORD_COUNT = 3
_CANDIDATE_COUNT = 2000  # The number of a topic's most frequent terms that are scored.
_SHORTLIST_SIZE = 50  # The number of best terms that are extended to phrases.
# The minimum ratio of in-topic frequency to the median of the other topics. It excludes unlisted function words.
_MIN_LIFT = 4
_MIN_STOP_WORD_COVERAGE = 0.08  # A stop word list applies if it matches this fraction of a topic's terms.
_STOP_WORD_WEIGHT = 0.05  # A stop word is a keyword only if it ranks first even with this weight.
# The English list of stopwords-iso has filler such as "go" and "today", but also "computer" and "fire". So English has
# the shorter list below, and a word of the longer one is a stop word only if it is in a small part of a topic's texts.
_FILLER_WORDS = stopwordsiso.stopwords("en")
_MIN_FILLER_FRACTION = 0.25
_FILLER_WEIGHT = 0.5
_ENGLISH_STOP_WORDS = FUNCTION_WORDS | set(
    """although always among another anybody anyone anything around cannot either else even ever every everyone
    everything few get getting got herself himself however itself many mine much myself neither never nor nothing
    onto ours per please really shall since someone something still themselves though toward towards unless upon us via
    whether whose within without yours yourself cant didnt doesnt dont im isnt ive wont
    gonna gotta wanna kinda lol lmao omg wtf pls plz ur ya yeah hey guys""".split()
)
_WORD_JOINERS = re.compile("['_]")

_CLAUSE_BOUNDARY = r"""[,.;:!?)\]"”]+(?:\s|$)|\s[-–—(\["“]+(?:\s|\b)"""
# The forms of a phrase, in which * is a content word.
_PHRASE_PATTERNS = {"* *", "* * *", "* of *", "* de *", "* up", "* out", "not *", "no *"}
_MIN_PHRASE_ROWS = 3
_MIN_PHRASE_FRACTION = 1 / 3  # A phrase replaces a word if it is in this fraction of the word's texts.

# Chinese, Japanese and Thai have no spaces, so the candidates are substrings of these units: a Han character, a
# hiragana, or a consonant with its vowels and marks.
_UNSPACED_CHARACTER = re.compile(f"[{IDEOGRAPHIC_RANGES}{SOUTHEAST_ASIAN_RANGES}]")
_HIRAGANA = "\u3041-\u309f"
_UNSPACED_RUN = re.compile(f"[\u3400-\u9fff]+|[{SOUTHEAST_ASIAN_RANGES}]+|[{_HIRAGANA}]+")
# Hiragana before a case particle is a noun, unless it follows a Han stem. Other hiragana is mostly inflection.
_HIRAGANA_NOUN = re.compile(f"(?:(?<![\u3400-\u9fff{_HIRAGANA}])|(?<=[がをはの]))([{_HIRAGANA}]{{2,}}?)[がをはの]")
_UNIT = re.compile(
    "[\u0e40-\u0e44\u0ec0-\u0ec4]?.[\u0e30-\u0e3a\u0e45-\u0e4e\u0eb0-\u0ebc\u0ec8-\u0ecd\u102b-\u103e\u17b6-\u17d3]*"
)
_FIRST_CJK_CHARACTER = "\u3041"
_MAX_CJK_UNITS = 6
_MAX_ALPHABETIC_UNITS = 12
_UNSPACED_FUNCTION_WORDS = re.compile(
    f"[的了吗吧呢啊是也都就很和在我你他她这那还又太才{_HIRAGANA}]|非常|比较|有点|已经|特别|稍微"
)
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
    for run in _UNSPACED_RUN.findall(_UNSPACED_FUNCTION_WORDS.sub(" ", text)) + _HIRAGANA_NOUN.findall(text):
        units = _UNIT.findall(run)
        max_size = _MAX_CJK_UNITS if run >= _FIRST_CJK_CHARACTER else _MAX_ALPHABETIC_UNITS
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


def _iter_row_terms(documents: pa.Array, vocabulary: Vocabulary) -> Iterator[RowTerms]:
    """Yield the terms of each document: its tokens or, for text without spaces, its substrings."""
    has_word_boundaries = pa.types.is_large_list(documents.type)
    texts = to_strings(documents).to_pylist()
    if not has_word_boundaries:  # The tokenizer drops punctuation, so a number marks each clause boundary.
        documents = pc.replace_substring_regex(documents, _CLAUSE_BOUNDARY, " 0 ")
    batch = vocabulary.tokenize_batch(documents)
    words = [
        get_surface_form(token, vocabulary.tokenizer_config)
        if any(map(str.isalpha, token)) and not (len(token) == 1 and token < _FIRST_CJK_CHARACTER)
        else ""
        for token in batch.unique_tokens.to_pylist()
    ]
    has_word_boundaries |= detect_language_traits(texts[:: len(texts) // 1000 + 1]).is_segmented
    for tokens, text in zip(batch._replace(unique_tokens=to_string_array(words)).to_lists(), texts, strict=True):
        if has_word_boundaries or not _UNSPACED_RUN.search(text):
            yield tuple(tokens)
        else:
            yield *(token for token in tokens if not _UNSPACED_RUN.search(token)), *_iter_substrings(text)


def _find_stop_words(term_counts: dict[str, int]) -> set[str]:
    folded = {term: fold_text(term, keep_accents=True) for term in term_counts}
    stop_words = _detect_stop_words({folded[term]: count for term, count in term_counts.items()})
    # These lists always apply: substrings outnumber words, so the lists never reach `_MIN_STOP_WORD_COVERAGE`.
    unspaced_stop_words = stopwordsiso.stopwords(("zh", "ja"))
    thai_stop_words = tuple(stopwordsiso.stopwords("th"))

    def is_stop_word(term: str) -> bool:
        parts = _WORD_JOINERS.split(folded[term])
        return (
            folded[term] in stop_words
            or (len(parts) > 1 and all(part in stop_words or len(part) == 1 for part in parts))
            or term in unspaced_stop_words
            or term.startswith(thai_stop_words)
            or term.endswith(thai_stop_words)
        )

    return set(filter(is_stop_word, term_counts))


def _extend_to_phrase(word: str, rows: list[RowTerms], phrase_words: set[str]) -> str:
    """Return the phrase in which `word` usually occurs in `rows`, or `word` itself if there is none."""
    positions = [(terms, terms.index(word)) for terms in rows if word in terms and word in phrase_words]
    windows = Counter(
        terms[index - before : index + after + 1]
        for terms, index in positions
        for before, after in ((1, 0), (0, 1), (2, 0), (1, 1), (0, 2))
        if before <= index < len(terms) - after
    )
    phrases = [
        window
        for window, count in windows.items()
        if count >= max(_MIN_PHRASE_ROWS, _MIN_PHRASE_FRACTION * len(positions))
        and " ".join("*" if term in phrase_words else term for term in window) in _PHRASE_PATTERNS
        and not (window[-1] in _FILLER_WORDS and phrase_words.issuperset(window[-2:]))
    ]
    return " ".join(max(phrases, key=lambda window: windows[window] * len(window), default=[word])).replace("_", " ")


def _have_same_stem(first: str, second: str) -> bool:
    """Return whether two words differ only by a short ending, or are unspaced substrings that share a part."""
    if _UNSPACED_RUN.match(first):
        size = 2 if first >= _FIRST_CJK_CHARACTER else 3
        return first == second or any(first[start : start + size] in second for start in range(len(first) - size + 1))
    shorter, longer = sorted((max(fold_text(word).split("'"), key=len) for word in (first, second)), key=len)
    stem_length = max(min(len(shorter), 4), 3, len(shorter) - 3, len(longer) - 4)
    return shorter[:stem_length] == longer[:stem_length]


def _has_overlap(keyword: str, others: Sequence[str]) -> bool:
    word_pairs = itertools.product(keyword.split(), " ".join(others).split())
    return any(_have_same_stem(word, other) for word, other in word_pairs if word not in FUNCTION_WORDS)


def _rank_keywords(scores: dict[str, float], rows: list[RowTerms], term_counts: dict[str, int]) -> list[str]:
    """Return the best of the terms in `scores`, each as its usual phrase, and without two forms of one word."""
    stop_words = _find_stop_words(term_counts)
    phrase_words = {term for term in term_counts.keys() - stop_words if not _UNSPACED_CHARACTER.match(term)}
    stop_words |= {
        term for term in _FILLER_WORDS & scores.keys() if term_counts[term] < _MIN_FILLER_FRACTION * len(rows)
    }
    weights = dict.fromkeys(_FILLER_WORDS, _FILLER_WEIGHT) | dict.fromkeys(stop_words, _STOP_WORD_WEIGHT)
    shortlist = Counter(scores).most_common(_SHORTLIST_SIZE)
    phrases = [(_extend_to_phrase(term, rows, phrase_words), score) for term, score in shortlist]
    keywords: list[str] = []
    for phrase, _ in sorted(phrases, key=lambda pair: -pair[1] * weights.get(pair[0], 1)):
        if not keywords or not (phrase in stop_words or _has_overlap(phrase, keywords)):
            keywords.append(phrase)
    return keywords[:_KEYWORD_COUNT]


def select_keywords(topic_documents: Sequence[pa.Array], vocabulary: Vocabulary) -> list[list[str]]:
    """Return the words and phrases that best distinguish each topic's documents from the other topics'.

    Documents with the same words count once, so that a repeated text does not name its topic.
    """
    row_terms = _iter_row_terms(pa.concat_arrays(topic_documents), vocabulary)
    topic_rows = [
        list({frozenset(terms) - {""}: terms for terms in itertools.islice(row_terms, len(documents))}.values())
        for documents in topic_documents
    ]
    sizes = np.array([len(rows) or 1 for rows in topic_rows])
    term_counts = [Counter(term for terms in rows for term in dict.fromkeys(terms) if term) for rows in topic_rows]
    topic_keywords = []
    for topic, counts in enumerate(term_counts):
        min_count = min(2, max(counts.values(), default=0))
        shared_counts = {term: count for term, count in counts.most_common(_CANDIDATE_COUNT) if count >= min_count}
        candidates = sorted(shared_counts.keys() - _find_fragments(counts))
        row_counts = np.array([[topic_term_counts[term] for term in candidates] for topic_term_counts in term_counts])
        fractions = row_counts / sizes[:, None]
        other_fractions = (row_counts.sum(axis=0) - row_counts[topic] + 0.5) / (sizes.sum() - sizes[topic] + 1)
        scores = fractions[topic] * np.log(fractions[topic] / other_fractions)
        has_lift = (scores > 0) & (fractions[topic] >= _MIN_LIFT * np.median(np.delete(fractions, topic, 0), axis=0))
        term_scores = itertools.compress(zip(candidates, scores.tolist(), strict=True), has_lift | ~has_lift.any())
        topic_keywords.append(_rank_keywords(dict(term_scores), topic_rows[topic], shared_counts))
    return topic_keywords


def build_names(topic_keywords: Sequence[list[str]]) -> list[str]:
    """Name each topic by its best keywords, of which it shares at most one with any other name. Names are distinct."""
    keywords_by_name: dict[str, list[str]] = {}
    for topic, keywords in enumerate(topic_keywords):
        selected: list[str] = []
        for keyword in keywords:
            if len(selected) < _NAME_KEYWORD_COUNT and not any(
                _has_overlap(keyword, other) and any(_has_overlap(earlier, other) for earlier in selected)
                for other in keywords_by_name.values()
            ):
                selected.append(keyword)
        name = ", ".join(selected)
        is_distinct = name and name.casefold() not in map(str.casefold, keywords_by_name)
        keywords_by_name[name if is_distinct else f"{name} (topic {topic})".strip()] = selected
    return list(keywords_by_name)
