"""Settings and step sizes that depend on the corpus.

The constants were fitted to the precision of neighbours and to analogy and similarity scores, on 20,000 to 17 million
words of headlines, tweets, reviews and Wikipedia: see docs/benchmarks.md.
"""

import dataclasses
import math

from kw2v.settings import AUTO, Settings

_LARGE_CORPUS_TOKENS = 4_000_000  # A smaller corpus gets a wider window, which yields more couples per token.
_MAX_ADJACENT = 0.4
_ADJACENT_TOKEN_LIMIT = 6_000_000
_ADJACENT_FULL_WORD_COUNT = 1000  # A much smaller vocabulary is of items, with no function words.
_ADJACENT_MEAN_COUNT_LIMIT = 150  # Occurrences per word: about 30 in 200,000 words of text, and 200 in baskets.
_TOKENS_PER_THREAD = 400_000  # Tokens per thread and step: enough to amortize the Python overhead.
_TOKENS_PER_CLUSTER_STEP = 400_000  # Divided among the workers, so a larger cluster merges more often.
_MAX_STEP_BYTES = 2**27
# Lower bounds on the steps of a run: the learning rate must decay smoothly, and on a small corpus the workers'
# matrices must not diverge between merges.
_MIN_STEPS = 64
_MIN_CLUSTER_STEPS = 200
_MIN_STEPS_PER_WORKER = 50


def _choose_adjacent(settings: Settings, token_count: int, word_count: int) -> float:
    """Return the fraction of the text to train as adjacent words.

    With few occurrences of each word, a wide window memorizes which rare words shared a document. The words directly
    beside a word, function words included, show its kind instead. A mixture beats any single window on both.
    """
    if settings.adjacent != AUTO:
        return settings.adjacent
    # It would override an explicit `window` or `sample`. With subwords, it lowers the similarity scores.
    if settings.window != AUTO or settings.sample != AUTO or settings.subwords:
        return 0.0
    sparsity = max(0, 1 - (token_count / word_count / _ADJACENT_MEAN_COUNT_LIMIT) ** 2)
    variety = min(1, word_count / _ADJACENT_FULL_WORD_COUNT) ** 2
    return round(_MAX_ADJACENT * sparsity * variety * max(0, 1 - token_count / _ADJACENT_TOKEN_LIMIT), 2)


def resolve_auto_settings(
    settings: Settings, token_count: int, word_count: int, top_word_fraction: float, is_pretrained: bool = False
) -> Settings:
    """Return `settings` with a value for each AUTO of `window`, `adjacent`, `epochs`, `sample` and `learning_rate`.

    `word_count` counts distinct words. `top_word_fraction` is the most frequent word's fraction of the tokens.
    """
    is_large = token_count > _LARGE_CORPUS_TOKENS
    window = settings.window if settings.window != AUTO else 5 if is_large and not settings.cbow else 8
    adjacent = _choose_adjacent(settings, token_count, word_count)
    # Adjacent words are not subsampled, so an epoch has more positions.
    estimated_epochs = (11.5 / token_count**0.08 + 10_000 / token_count**0.5) / (1 + adjacent / 2)
    # Pretrained rows and shared n-grams converge in fewer epochs. CBOW makes fewer updates per epoch.
    estimated_epochs *= (0.6 if is_pretrained else 0.65 if settings.subwords else 1) * (1.8 if settings.cbow else 1)
    default_epochs = min(100, max(3, round(estimated_epochs)))
    epochs = default_epochs if settings.epochs == AUTO else settings.epochs
    couples_per_token = epochs * (1 + window) * (1 + settings.negatives)
    # A very frequent word puts the same couple in a block many times, and those gradients are summed. A group
    # has up to 2 positions of one word: MAX_GROUP_REPEATS in kernels/generator/spans.py, which would import Numba here.
    max_stable_learning_rate = 1 / (window * (1 + 2 * settings.negatives * top_word_fraction))
    learning_rate = round(max(0.04 + 0.03 * adjacent, 0.7 / couples_per_token**0.5), 3)
    # The heavy subsampling beside `adjacent` leaves few couples, so a run of few `epochs` needs larger steps.
    short_run_factor = min(2, max(1, default_epochs / epochs)) if adjacent and not is_pretrained else 1
    learning_rate = min(min(0.05, learning_rate) * short_run_factor, max_stable_learning_rate)
    # A word with at most this many occurrences is never subsampled. Adjacent words make up for heavier subsampling.
    kept_count = 50 * math.exp(-8 * adjacent)
    sample = min(1.0, max(1e-4 if settings.subwords or is_large else 6e-5, kept_count / token_count))
    return dataclasses.replace(
        settings,
        window=window,
        adjacent=adjacent,
        epochs=epochs,
        sample=sample if settings.sample == AUTO else settings.sample,
        learning_rate=learning_rate if settings.learning_rate == AUTO else settings.learning_rate,
    )


def choose_steps_per_epoch(
    token_count: int, settings: Settings, worker_count: int = 1, tokens_per_step: int | None = None
) -> int:
    """Return the steps per epoch. `tokens_per_step`, set for a GPU, overrides the step size and its memory cap."""
    min_steps = _MIN_STEPS
    if worker_count > 1:
        token_count //= worker_count
        min_steps = max(_MIN_CLUSTER_STEPS, _MIN_STEPS_PER_WORKER * worker_count)
    if tokens_per_step is None:
        block_bytes = 4 * (1 + settings.negatives + 2 * settings.window)
        tokens_per_step = min(
            _TOKENS_PER_CLUSTER_STEP // worker_count if worker_count > 1 else _TOKENS_PER_THREAD * settings.threads,
            _MAX_STEP_BYTES // block_bytes,
        )
    step_count = max(math.ceil(token_count / tokens_per_step), math.ceil(min_steps / settings.epochs))
    return max(1, min(step_count, token_count // 8))
