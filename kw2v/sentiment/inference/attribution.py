"""Leave-one-out attribution: the words whose removal most lowers the odds of a text's predicted class."""

import itertools
import re
from collections.abc import Callable, Sequence

import numpy as np

from kw2v.arrays import FloatArray
from kw2v.corpus.tokenize import tokenize

type ScoreFunction = Callable[[list[str]], FloatArray]  # Maps texts to logits of shape (texts, classes).
type WordGroups = Sequence[Sequence[str]]

# A character of an unspaced script, a word with any inner punctuation, or a run of symbols such as an emoticon.
_WORD_PATTERN = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]|\w+(?:['’.&-]\w+)*%?|[^\w\s]+")
_MAX_TRIALS = 40  # The maximum removals per text in the first pass. With more distinct words, words are grouped.
_TEXT_BATCH_SIZE = 500


def remove_words(text: str, words: Sequence[str]) -> str:
    return _WORD_PATTERN.sub(lambda match: "" if match[0].lower() in words else match[0], text)


def _select_top_groups(
    compute_scores: ScoreFunction, texts: Sequence[str], trials: Sequence[WordGroups], group_count: int
) -> list[list[str]]:
    """For each text, return the words of the `group_count` groups in `trials` whose removal most lowers log odds."""
    variants = [
        remove_words(text, group) for text, groups in zip(texts, trials, strict=True) for group in [(), *groups]
    ]
    boundaries = np.cumsum([1 + len(groups) for groups in trials])[:-1]
    selected_words = []
    for groups, scores in zip(trials, np.split(compute_scores(variants), boundaries), strict=True):
        class_id = scores[0].argmax()
        log_odds = scores[:, class_id] - np.logaddexp.reduce(np.delete(scores, class_id, axis=1), axis=1)
        top_indices = np.argsort(log_odds[1:], kind="stable")[:group_count]
        selected_words.append(
            [word for index in top_indices if log_odds[1 + index] < log_odds[0] for word in groups[index]]
        )
    return selected_words


def find_top_attributions(compute_scores: ScoreFunction, texts: Sequence[str], word_count: int) -> list[list[str]]:
    attributions = []
    for batch in itertools.batched(texts, _TEXT_BATCH_SIZE, strict=False):
        candidates = [list(filter(tokenize, dict.fromkeys(_WORD_PATTERN.findall(text.lower())))) for text in batch]
        if long_rows := [row for row, words in enumerate(candidates) if len(words) > _MAX_TRIALS]:
            groups = [[candidates[row][start::_MAX_TRIALS] for start in range(_MAX_TRIALS)] for row in long_rows]
            shortlists = _select_top_groups(compute_scores, [batch[row] for row in long_rows], groups, 2 * word_count)
            for row, words in zip(long_rows, shortlists, strict=True):
                candidates[row] = words
        trials = [[[word] for word in words] for words in candidates]
        attributions += _select_top_groups(compute_scores, batch, trials, word_count)
    return attributions
