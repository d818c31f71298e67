"""Logistic regression, which the n-gram and embedding members share."""

import warnings
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from kw2v.arrays import Float32Array, FloatArray
from kw2v.sentiment.data.labels import Labels

_ABSENT_CLASS_LOGIT = -10.0


class LinearFit(NamedTuple):
    kernel: Float32Array  # (features, classes)
    bias: Float32Array
    scores: Float32Array  # (labelled texts, classes), including the texts that were held out.
    preprocessing: dict[str, Float32Array]  # The entries of `Predictor.weights` that the member's features need.


def fit_logistic(
    features: csr_array | Float32Array, labels: Labels, sample_weights: FloatArray, alpha: float, tolerance: float
) -> LinearFit:
    """Fit a softmax, or a sigmoid for each class of multi-label targets. Zero-weight rows are scored, not fitted."""
    class_count = len(labels.classes)
    kernel = np.zeros((features.shape[1], class_count), np.float32)
    bias = np.full(class_count, _ABSENT_CLASS_LOGIT, np.float32)
    model = LogisticRegression(alpha=alpha, solver="newton-cg", tol=tolerance)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        if labels.is_multi_label:
            for class_id, targets in enumerate(labels.targets.T):
                if targets.all():
                    bias[class_id] = -_ABSENT_CLASS_LOGIT
                elif targets.any():
                    model.fit(features, targets, sample_weights)
                    kernel[:, class_id] = model.coef_[0]
                    bias[class_id] = model.intercept_[0]
        else:
            model.fit(features, labels.class_ids, sample_weights)
            bias[model.classes_] = 0
            fitted_classes = model.classes_[-len(model.coef_) :]  # A binary model has one row, for the second class.
            kernel[:, fitted_classes] = model.coef_.T
            bias[fitted_classes] = model.intercept_
    return LinearFit(kernel, bias, np.asarray(features @ kernel + bias), {})
