"""The baseline classifier: a linear SVM on TF-IDF features of words, bigrams and character n-grams."""

import functools
import itertools
from collections.abc import Sequence

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline, make_union
from sklearn.svm import LinearSVC

from kw2v.sentiment.data.labels import Labels, compute_probabilities, select_classes
from kw2v.sentiment.settings import MIN_LONG_TEXT_TOKENS


def predict_with_baseline(
    training_texts: Sequence[str], labels: Labels, test_texts: Sequence[str], class_weight: str | None = None
) -> Labels:
    is_long = sum(text.count(" ") for text in training_texts) > MIN_LONG_TEXT_TOKENS * len(training_texts)
    create_vectorizer = functools.partial(TfidfVectorizer, sublinear_tf=True, dtype=np.float32)
    words = create_vectorizer(ngram_range=(1, 2), token_pattern=r"\w+|[^\w\s]", min_df=1 + is_long)
    list_ngrams = functools.cache(TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5)).build_analyzer())
    characters = create_vectorizer(analyzer=lambda text: itertools.chain.from_iterable(map(list_ngrams, text.split())))
    features = words if is_long else make_union(words, characters)  # Characters of long texts would take minutes.
    svm = LinearSVC(C=0.5, class_weight=class_weight, random_state=0)
    if labels.is_multi_label:
        model = make_pipeline(features, OneVsRestClassifier(svm)).fit(training_texts, labels.targets)
        probabilities = compute_probabilities(model.decision_function(test_texts), True)
        return labels._replace(targets=select_classes(probabilities, True, labels.has_empty_rows))
    class_ids = make_pipeline(features, svm).fit(training_texts, labels.class_ids).predict(test_texts)
    return labels._replace(targets=np.eye(len(labels.classes), dtype=bool)[class_ids])
