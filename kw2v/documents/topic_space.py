"""The embedding space in which topics are fitted. A text's point depends only on the text and on stored arrays."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kw2v.arrays import Float32Array, to_arrow
from kw2v.corpus.documents import slice_documents
from kw2v.documents.bm25 import count_terms
from kw2v.documents.embeddings import WORD_VECTOR_WEIGHT, embed_documents, encode_sentences
from kw2v.documents.indexed_corpus import CorpusRows, estimate_corpus_reliability
from kw2v.documents.novelty import HashedWords
from kw2v.documents.ranking import CenteredEmbeddings, center_embeddings
from kw2v.documents.terms import NGRAMS, HashArray
from kw2v.files.paths import PathLike
from kw2v.pretrained.sentence_models import SentenceModel
from kw2v.vectors.neighbours import l2_normalize
from kw2v.vectors.word_vectors import WordVectors

# With these, tweets cluster by their addressee and not by their subject.
_HANDLE_OR_LINK = r"(?:\bRT |\B)@\w+:?|(?i:\b(?:https?://|www\.))[!-~]+"
_LSA_DIMENSIONS = 64
_NO_LSA = np.zeros(0, np.uint64), np.zeros((0, 0), np.float32)
_SAMPLE_SIZE = 4000


class TopicTexts(NamedTuple):
    """A corpus's rows without markup, handles and links, and their embeddings by the models."""

    texts: pa.Array
    documents: pa.Array  # The `texts`, or the input's token lists.
    word_embeddings: Float32Array
    sentence_embeddings: Float32Array  # Without a sentence model, it has no columns.
    words: HashedWords

    @classmethod
    def from_rows(
        cls,
        rows: CorpusRows,
        vectors: WordVectors,
        sentence_model: SentenceModel | None,
        cached_paths: Sequence[PathLike],
        verbose: bool,
    ) -> Self:
        texts = pc.utf8_trim_whitespace(pc.replace_substring_regex(rows.texts, _HANDLE_OR_LINK, " "))
        is_tokenized = all(pa.types.is_large_list(batch.type) for batch in rows.documents)
        documents = pa.concat_arrays(rows.documents) if is_tokenized else texts
        sentence_embeddings = (
            encode_sentences(sentence_model, texts.to_pylist(), cached_paths, verbose)
            if sentence_model
            else np.zeros((len(texts), 0), np.float32)
        )
        word_embeddings = embed_documents(vectors, slice_documents(documents))
        return cls(texts, documents, word_embeddings, sentence_embeddings, HashedWords.from_texts(texts))


def _fit_lsa(texts: pa.Array, seed: int) -> tuple[HashArray, Float32Array]:
    """Return character n-grams and their rows from latent semantic analysis, which needs no trained model."""
    from sklearn.feature_extraction.text import TfidfTransformer
    from sklearn.utils.extmath import randomized_svd

    terms, counts = next(count_terms(texts, [NGRAMS]))
    if not counts.nnz:
        return _NO_LSA
    transformer = TfidfTransformer(sublinear_tf=True).fit(counts)
    row_counts = np.bincount(counts.indices)
    columns = np.flatnonzero(row_counts >= min(2, int(row_counts.max())))
    tfidf = transformer.transform(counts)[:, columns]
    components = randomized_svd(tfidf, _LSA_DIMENSIONS, n_iter=3, random_state=seed)[2]
    return terms[columns], (components * transformer.idf_[columns]).T.astype(np.float32)


def _compute_parts(texts: TopicTexts, lsa_terms: HashArray, lsa_matrix: Float32Array) -> list[Float32Array]:
    """Return the unit or zero embeddings of `texts` by word vectors, by LSA and by the sentence model."""
    lsa_embeddings = np.zeros((len(texts.texts), 0), np.float32)
    if len(lsa_terms):
        terms, counts = next(count_terms(texts.texts, [NGRAMS]))
        counts.data = 1 + np.log(counts.data)
        _, columns, lsa_rows = np.intersect1d(terms, lsa_terms, assume_unique=True, return_indices=True)
        lsa_embeddings = l2_normalize(counts[:, columns] @ lsa_matrix[lsa_rows])
    return [texts.word_embeddings, lsa_embeddings, texts.sentence_embeddings]


class TopicSpace(NamedTuple):
    """Centers, weights and concatenates a text's embeddings. LSA replaces the word vectors that are unreliable."""

    lsa_terms: HashArray
    lsa_matrix: Float32Array
    part_weights: Float32Array
    mean: Float32Array  # The concatenated means of the parts.

    @classmethod
    def fit(cls, texts: TopicTexts, vectors: WordVectors, seed: int) -> Self:
        rows = np.random.default_rng(seed).permutation(len(texts.texts))[:_SAMPLE_SIZE]
        sample = texts._replace(
            texts=texts.texts.take(to_arrow(rows)),
            word_embeddings=texts.word_embeddings[rows],
            sentence_embeddings=texts.sentence_embeddings[rows],
        )
        reliability = estimate_corpus_reliability(vectors, texts.documents)
        lsa = _fit_lsa(sample.texts, seed) if reliability < 1 else _NO_LSA
        weights = np.array([reliability, 1 - reliability, 1 / WORD_VECTOR_WEIGHT], np.float32)
        return cls(*lsa, weights, np.hstack([CenteredEmbeddings(part).mean for part in _compute_parts(sample, *lsa)]))

    def embed_texts(self, texts: TopicTexts) -> Float32Array:
        """Return a unit point for each text, or zeros if no model knows any part of it."""
        parts = _compute_parts(texts, self.lsa_terms, self.lsa_matrix)
        means = np.split(self.mean, np.cumsum([part.shape[1] for part in parts[:-1]]))
        centered_parts = map(center_embeddings, parts, means, strict=True)
        return l2_normalize(np.hstack(list(map(np.multiply, self.part_weights, centered_parts, strict=True))))
