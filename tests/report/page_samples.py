"""Generated data for the page tests, and access to a page's embedded content."""

import json
import re

import numpy as np
import pandas as pd
from samples import INJECTION_STRINGS, TOPIC_WORDS

import kw2v
from kw2v.report.breakdown import detect_breakdowns, encode_breakdowns
from kw2v.report.texts_page import render_texts_page

REPEATED_TEXT = "Automatic reply: out of the office because of the storm"
FORMULA_TEXTS = ["=1+1", "+SUM(A1) rain", "@SUM(1) goal", "-2+3 bread"]


def make_topic_vectors():
    """Return vectors in which the words of each list of TOPIC_WORDS form a cluster."""
    generator = np.random.default_rng(0)
    matrix = np.repeat(np.eye(len(TOPIC_WORDS), 12), len(TOPIC_WORDS[0]), axis=0)
    words = [word for topic_words in TOPIC_WORDS for word in topic_words]
    return kw2v.WordVectors(words, matrix + generator.normal(0, 0.15, matrix.shape))


def make_review_table(row_count=600):
    """Return reviews of 2024. The first topic grows over the year, and has mostly a rating of 1."""
    generator = np.random.default_rng(0)
    days = np.sort(generator.integers(366, size=row_count))
    topic_ids = np.where(generator.random(row_count) < days / 600, 0, generator.integers(1, 4, row_count))
    texts = [
        " ".join([*generator.choice(TOPIC_WORDS[topic], 6), *map(str, generator.integers(10_000, size=2))])
        for topic in topic_ids
    ]
    special_texts = [
        *INJECTION_STRINGS,
        "</script><b> snow",
        "@shop - thanks for the cheese",
        *FORMULA_TEXTS,
        'say "Café",\nthen dinner',
        *[REPEATED_TEXT] * 7,
    ]
    texts[: len(special_texts)] = special_texts
    return pd.DataFrame(
        {
            "date": (np.datetime64("2024-01-01") + days).astype(str),
            "review": texts,
            "rating": np.where(topic_ids == 0, 1, generator.integers(1, 6, row_count)),
            "<i>shop": generator.choice(["north", "<b>south"], row_count),
            "email": [f"customer{row}@example.com" for row in range(row_count)],
        }
    )


def get_shown_texts(table):
    return table["review"].str.replace("&amp;", "&")


def render_page(index, topics, breakdown_names=None):
    names = detect_breakdowns(topics.corpus_rows)[0] if breakdown_names is None else breakdown_names
    breakdowns = encode_breakdowns(index.table, names)
    return render_texts_page("<b>reviews", topics, len(index), index.find_duplicates().groups, breakdowns, seed=1).html


def parse_page_content(html):
    return json.loads(re.search(rb'<script id="content" type="application/json">(.*?)</script>', html)[1])
