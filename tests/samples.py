"""Synthetic test data, and helpers that run Python in a subprocess."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd

REPOSITORY_ROOT = Path(__file__).parent.parent
TOPIC_WORDS = [
    "bank rates inflation bonds market shares traders profit".split(),
    "rain storm winds flood clouds thunder snow forecast".split(),
    "goal striker league coach match keeper stadium fans".split(),
    "café bread butter cheese dinner baking kitchen recipe".split(),
]
BLOCK_KW2V_IMPORT = "import sys; sys.modules['kw2v'] = None\n"
INJECTION_STRINGS = [
    "</script><script>window.hacked=1</script>",
    "<b>bold</b>",
    "$x$",
    "$\\broken{$",
    "=1+1",
    "<!--",
    "/*INSERT*/",
    "a&amp;b",
]


def make_topic_texts(count=1200, seed=0):
    """Return texts that each sample their words from one topic. A third of them contain a phrase."""
    rng = np.random.default_rng(seed)
    phrases = ["wall street", "bank of england", "", "", "", ""]
    texts = []
    for _ in range(count):
        topic_words = TOPIC_WORDS[rng.integers(len(TOPIC_WORDS))]
        words = rng.choice([*topic_words, "the", "a"], rng.integers(5, 12)).tolist()
        words.insert(rng.integers(len(words)), rng.choice(phrases))
        texts.append(" ".join(filter(None, words)))
    return texts


def compute_topic_purity(vectors):
    """Return the fraction of each word's three nearest neighbours that belong to the word's topic."""
    return np.mean(
        [
            neighbour in topic_words
            for topic_words in TOPIC_WORDS
            for word in topic_words
            for neighbour, _ in vectors.most_similar(word, topn=3)
        ]
    )


def make_reviews(count=300, seed=0):
    """Return texts and labels. One word in each text determines its label."""
    rng = np.random.default_rng(seed)
    words_by_label = {
        "good": ["superb", "lovely", "great"],
        "bad": ["awful", "dull", "poor"],
        "mixed": ["uneven", "middling", "passable"],
    }
    labels = rng.choice(list(words_by_label), count).tolist()
    neutral_words = "the film plot cast was and score scenes with its ending".split()
    texts = [
        " ".join(rng.permutation([*rng.choice(neutral_words, 7), rng.choice(words_by_label[label])]))
        for label in labels
    ]
    return texts, labels


def make_prices(day_count=300, seed=0, returns=None):
    """Return daily OHLCV bars from 2020-01-01: a random walk, unless the log `returns` are given."""
    rng = np.random.default_rng(seed)
    returns = rng.normal(0, 0.01, day_count) if returns is None else returns
    close_prices = (100 * np.exp(np.cumsum(returns))).round(2)
    open_prices = (close_prices * (1 + rng.normal(0, 0.003, len(returns)))).round(2)
    return pd.DataFrame(
        {
            "Date": pd.bdate_range("2020-01-01", periods=len(returns)),
            "Open": open_prices,
            "High": np.maximum(open_prices, close_prices) + 0.5,
            "Low": np.minimum(open_prices, close_prices) - 0.5,
            "Close": close_prices,
            "Volume": rng.integers(1_000_000, 9_000_000, len(returns)),
        }
    ).round({"High": 2, "Low": 2})


def build_test_corpus(input_data, read_options=None, **settings):
    # Imported lazily, so that subprocesses can use this module before they import kw2v.
    from kw2v.corpus.builder import build_corpus
    from kw2v.corpus.documents import DocumentReader
    from kw2v.files.reading.read_options import ReadOptions
    from kw2v.settings import Settings

    reader = DocumentReader(input_data, ReadOptions.from_keywords(**read_options or {}))
    return build_corpus(reader, Settings.from_overrides(**{"min_count": 1, **settings}))


def read_document_tokens(input_data, read_options=None, **settings):
    """Return the tokens of each document, as training receives them."""
    corpus = build_test_corpus(input_data, read_options, **settings)
    tokens = np.array(["", "", "", "\n", *corpus.vocabulary.words])[corpus.token_ids]  # <eos> becomes a line break.
    return [line.split() for line in " ".join(tokens).split("\n")[:-1]]


def start_python(*argv, environment=None, **popen_options):
    python_path = os.pathsep.join([str(REPOSITORY_ROOT), str(REPOSITORY_ROOT / "tests")])
    return subprocess.Popen(
        [sys.executable, *map(str, argv)],
        env={**os.environ, "PYTHONPATH": python_path, **(environment or {})},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        encoding="utf-8",
        **popen_options,
    )


def run_python(*argv, **options):
    """Assert that the process exits with status 0, and return its stdout."""
    process = start_python(*argv, **options)
    stdout, stderr = process.communicate(timeout=240)
    assert process.returncode == 0, stderr
    return stdout


def write_input_file(directory, content, name="table.csv"):
    (directory / name).write_text(content, encoding="utf-8", newline="")
    return directory / name
