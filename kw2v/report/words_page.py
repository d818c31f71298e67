"""`report.html`: an offline page that embeds the word vectors, so that it can find any word's neighbours."""

import base64
import re
from collections.abc import Sequence

import numpy as np

from kw2v.analysis.clustering import assign_clusters
from kw2v.analysis.evaluation import Score
from kw2v.analysis.projection import project_vectors
from kw2v.analysis.sample_queries import estimate_function_word_count, select_shareable_words
from kw2v.arrays import Array, IntArray
from kw2v.report.html_page import render_page, scale_to_unit_square
from kw2v.report.model_summary import summarize_model
from kw2v.storage.schema import JsonObject
from kw2v.text.phrases import FUNCTION_WORDS
from kw2v.text.tokenizer_config import TokenizerConfig
from kw2v.vectors.neighbours import l2_normalize
from kw2v.vectors.word_vectors import WordVectors

_MAX_SEARCHABLE_WORDS = 50_000
_MAX_MAPPED_WORDS = 5000
_MAX_CLUSTER_COUNT = 24
_MIN_WORDS_PER_CLUSTER = 10
_RE2_TO_JAVASCRIPT = (
    (r"^\(\?[is]\)", ""),
    (r"\\([pP])([A-Z])", r"\\\1{\2}"),
    (r"\\p\{(?=\w{3})", r"\\p{Script="),
    (r"\\x\{", r"\\u{"),
)


def _convert_pattern(pattern: str) -> tuple[str, str]:
    """Return the source and flags of the JavaScript equivalent of an RE2 `pattern`."""
    flags = "gu" + "".join(re.findall(r"^\(\?([is])\)", pattern))
    for re2_syntax, javascript_syntax in _RE2_TO_JAVASCRIPT:
        pattern = re.sub(re2_syntax, javascript_syntax, pattern)
    return pattern, flags


def _convert_rewrite(pattern: str, replacement: str) -> tuple[tuple[str, str], str]:
    return _convert_pattern(pattern), re.sub(r"\\(\d)", r"$\1", replacement).replace("$0", "$&")


def _convert_tokenizer(config: TokenizerConfig) -> dict[str, object]:
    return {
        "replacements": config.character_replacements | config.lowercase_overrides,
        "stages": [
            (_convert_pattern(guard), [_convert_rewrite(*rewrite) for rewrite in rewrites])
            for guard, rewrites in config.pre_token_stages
        ],
        "maxTokenLength": config.max_token_length,
    }


def _select_cluster_name_rows(vectors: WordVectors, cluster_ids: IntArray) -> list[list[int]]:
    """Return the rows of three words that name each cluster: frequent content words close to its centroid."""
    directions = l2_normalize(vectors.matrix)
    is_content_word = np.array([word.isalpha() and word not in FUNCTION_WORDS for word in vectors.words])
    is_content_word[: estimate_function_word_count(len(vectors))] = False
    name_rows = []
    for cluster_id in range(cluster_ids.max() + 1):
        rows = np.flatnonzero(cluster_ids == cluster_id)
        cosines = directions[rows] @ l2_normalize(directions[rows].mean(axis=0))
        scores = cosines - 0.08 * np.log(rows + 100) + is_content_word[rows]  # A row's index is its frequency rank.
        name_rows.append(rows[np.argsort(-scores)[:3]].tolist())
    return name_rows


def _encode_array(values: Array, dtype: str) -> str:
    return base64.b64encode(values.astype(dtype).tobytes()).decode()


def render_words_page(
    vectors: WordVectors, title: str, metadata: JsonObject | None, scores: Sequence[Score] = (), method: str = "tsne"
) -> bytes:
    """Return the page for `vectors`. `metadata` is their `kw2v.json`, if any; `method` is the map's projection."""
    corpus_vectors = vectors.of_corpus()
    shareable_vectors = select_shareable_words(corpus_vectors)
    searchable_vectors = shareable_vectors.subset(slice(_MAX_SEARCHABLE_WORDS))
    mapped_vectors = shareable_vectors.subset(slice(_MAX_MAPPED_WORDS))
    points = project_vectors(mapped_vectors.matrix, method).points
    cluster_count = int(np.clip(len(mapped_vectors) // _MIN_WORDS_PER_CLUSTER, 1, _MAX_CLUSTER_COUNT))
    cluster_ids = assign_clusters(points, cluster_count, max_restarts=1)
    xs, ys = scale_to_unit_square(points).T.tolist()
    introduction_text = (
        f"{len(corpus_vectors):,} words in {vectors.dim} dimensions. "
        f"The map shows the {len(mapped_vectors):,} most frequent, "
        + ("with similar words close together." if method == "tsne" else "projected by PCA.")
    )
    if omitted_count := len(corpus_vectors) - len(shareable_vectors):
        introduction_text += f" For privacy, the page omits words that only one document has ({omitted_count:,})."
    min_count = metadata["settings"]["min_count"] if metadata else 1
    # A possible reason applies to every missing word alike, so that the page does not confirm a private word.
    possible_reasons = {
        "absent from the corpus": True,
        f"below the --min-count of {min_count:,} occurrences": min_count > 1,
        "omitted from this page for privacy, because only one document has it": omitted_count > 0,
        f"outside the {_MAX_SEARCHABLE_WORDS:,} most frequent words": len(shareable_vectors) > _MAX_SEARCHABLE_WORDS,
    }
    content = {
        "introduction": introduction_text,
        "words": searchable_vectors.words,
        "missingWordReasons": [reason for reason, is_possible in possible_reasons.items() if is_possible],
        # Quantizing each component to 16 bits is precise enough to preserve the order of neighbours.
        "directions": _encode_array(np.round(l2_normalize(searchable_vectors.matrix) * np.iinfo(np.int16).max), "<i2"),
        "norms": _encode_array(np.linalg.norm(searchable_vectors.matrix, axis=1), "<f4"),
        "tokenizer": _convert_tokenizer(vectors.vocabulary.tokenizer_config),
        "xs": xs,
        "ys": ys,
        "clusterIds": cluster_ids.tolist(),
        "clusterNames": _select_cluster_name_rows(mapped_vectors, cluster_ids),
        **summarize_model(corpus_vectors, metadata, scores)._asdict(),
    }
    return render_page(title, "words.html", ("word_search.js", "words.js"), content)
