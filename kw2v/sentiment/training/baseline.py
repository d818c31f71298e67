"""The baseline classifier: a linear SVM on TF-IDF features of words, bigrams and character n-grams."""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array, hstack
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer
from sklearn.multiclass import OneVsRestClassifier
from sklearn.svm import LinearSVC

from kw2v.sentiment.data.labels import Labels, compute_probabilities, select_classes
from kw2v.sentiment.settings import MIN_LONG_TEXT_TOKENS


def _count_character_ngrams(training_texts: Sequence[str], test_texts: Sequence[str]) -> list[csr_array]:
    """Count scikit-learn's `char_wb` n-grams, extracting them once for each distinct word."""
    word_vectorizer = CountVectorizer(analyzer=lambda text: text.lower().split(), dtype=np.float32)
    word_counts = word_vectorizer.fit_transform([*training_texts, *test_texts])
    training_counts = word_counts[: len(training_texts)]
    words = word_vectorizer.get_feature_names_out()
    ngram_vectorizer = CountVectorizer(analyzer="char_wb", ngram_range=(2, 5), dtype=np.float32)
    word_ngrams = ngram_vectorizer.fit(words[np.unique(training_counts.indices)]).transform(words)
    return [training_counts @ word_ngrams, word_counts[len(training_texts) :] @ word_ngrams]


def _apply_tfidf(training_counts: csr_array, test_counts: csr_array) -> list[csr_array]:
    transformer = TfidfTransformer(sublinear_tf=True).fit(training_counts)
    return [transformer.transform(counts, copy=False) for counts in (training_counts, test_counts)]


def _extract_features(training_texts: Sequence[str], test_texts: Sequence[str]) -> list[csr_array]:
    is_long = sum(text.count(" ") for text in training_texts) > MIN_LONG_TEXT_TOKENS * len(training_texts)
    vectorizer = CountVectorizer(ngram_range=(1, 2), token_pattern=r"\w+|[^\w\s]", min_df=1 + is_long, dtype=np.float32)
    feature_groups = [_apply_tfidf(vectorizer.fit_transform(training_texts), vectorizer.transform(test_texts))]
    if not is_long:  # Character n-grams of long texts would take minutes.
        feature_groups.append(_apply_tfidf(*_count_character_ngrams(training_texts, test_texts)))
    return [hstack(matrices, "csr") for matrices in zip(*feature_groups, strict=True)]


def predict_with_baseline(
    training_texts: Sequence[str], labels: Labels, test_texts: Sequence[str], class_weight: str | None = None
) -> Labels:
    training_features, test_features = _extract_features(training_texts, test_texts)
    model = LinearSVC(C=0.5, class_weight=class_weight, random_state=0)
    if labels.is_multi_label:
        scores = OneVsRestClassifier(model).fit(training_features, labels.targets).decision_function(test_features)
        return labels._replace(targets=select_classes(compute_probabilities(scores, True), True, labels.has_empty_rows))
    class_ids = model.fit(training_features, labels.class_ids).predict(test_features)
    return labels._replace(targets=np.eye(len(labels.classes), dtype=bool)[class_ids])
