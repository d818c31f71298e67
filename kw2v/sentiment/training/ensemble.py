"""Cross-validating the ensemble's members, and fitting the weights that combine their scores."""

from collections.abc import Callable, Mapping

import numpy as np
import scipy.optimize

from kw2v.arrays import BoolArray, Float32Array, FloatArray, IntArray
from kw2v.sentiment.data.labels import Labels, compute_probabilities
from kw2v.sentiment.data.training_data import TrainingData
from kw2v.sentiment.inference.predictor import Predictor
from kw2v.sentiment.members.embeddings import EmbeddingMember
from kw2v.sentiment.members.linear import LinearFit
from kw2v.sentiment.members.ngrams import NgramMember

type Member = Callable[[BoolArray], LinearFit]  # Fits on the labelled texts that the mask selects.

NETWORK = "network"
NGRAMS = "ngrams"
EMBEDDINGS = "embeddings"
PROPAGATION = "propagation"

# The mean and standard deviation of each member weight's Gaussian prior. It dominates with few validation texts.
_WEIGHT_PRIORS = {NETWORK: (0.3, 0.1), NGRAMS: (0.7, 0.2), EMBEDDINGS: (0.1, 0.2), PROPAGATION: (0.0, 0.2)}
_SENTENCE_MODEL_PRIORS = {EMBEDDINGS: (0.7, 0.3)}
_MIN_MEMBER_WEIGHT = 0.02  # A smaller weight is set to zero.


def create_linear_members(predictor: Predictor, data: TrainingData) -> dict[str, Member]:
    config = predictor.metadata.config
    members: dict[str, Member] = {}
    if config.feature_group_count:
        members[NGRAMS] = NgramMember(predictor, data).fit
    if config.has_embedding_head:
        embedding_member = EmbeddingMember(predictor, data)
        members[EMBEDDINGS] = embedding_member.fit
        if len(data.unlabelled_texts) >= len(data.texts) and not config.is_multi_label:
            members[PROPAGATION] = embedding_member.fit_with_propagation
    return members


def compute_out_of_fold_scores(member: Member, labels: Labels, folds: IntArray) -> Float32Array:
    """Score the texts of each fold by a fit on all other texts. The rows of fold -1 are zeros."""
    scores = np.zeros(labels.targets.shape, np.float32)
    for fold in range(folds.max() + 1):
        scores[folds == fold] = member(folds != fold).scores[folds == fold]
    return scores


def fit_member_weights(
    member_scores: Mapping[str, FloatArray], labels: Labels, has_sentence_model: bool
) -> dict[str, float]:
    """Return the non-negative maximum a posteriori weights, given each member's scores of held-out texts."""
    priors = _WEIGHT_PRIORS | (_SENTENCE_MODEL_PRIORS if has_sentence_model else {})
    prior_means, prior_deviations = np.array([priors[name] for name in member_scores]).T
    stacked_scores = np.stack(list(member_scores.values()), axis=2).astype(np.float64)

    def compute_loss_and_gradient(weights: FloatArray) -> tuple[float, FloatArray]:
        scores = stacked_scores @ weights
        log_normalizers = np.logaddexp(0, scores) if labels.is_multi_label else np.logaddexp.reduce(scores, axis=1)
        errors = compute_probabilities(scores, labels.is_multi_label) - labels.targets
        z_scores = (weights - prior_means) / prior_deviations
        loss = log_normalizers.sum() - scores[labels.targets].sum() + z_scores @ z_scores / 2
        return float(loss), np.tensordot(errors, stacked_scores, 2) + z_scores / prior_deviations

    bounds = [(0, None)] * len(prior_means)
    weights = scipy.optimize.minimize(compute_loss_and_gradient, prior_means, jac=True, bounds=bounds).x
    weights[weights < min(_MIN_MEMBER_WEIGHT, weights.max())] = 0
    return dict(zip(member_scores, weights.tolist(), strict=True))


def assign_linear_weights(predictor: Predictor, fits: Mapping[str, LinearFit]) -> None:
    """Store `fits` in `predictor`, each scaled by its member's weight."""
    weights = {"bias": predictor.weights["class_offsets"].copy()}
    for name, fit in fits.items():
        member_weight = predictor.metadata.member_weights[name]
        kernel_name = "ngram_kernel" if name == NGRAMS else "embedding_kernel"
        weights[kernel_name] = weights.get(kernel_name, 0) + member_weight * fit.kernel
        weights["bias"] += member_weight * fit.bias
        weights |= fit.preprocessing
    predictor.weights |= weights
