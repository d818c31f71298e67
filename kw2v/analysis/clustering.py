"""k-means clustering, for topics and for the report's word map."""

import warnings
from typing import NamedTuple, Self

import numpy as np

from kw2v.arrays import FloatArray, IntArray
from kw2v.vectors.neighbours import CosineSearch, l2_normalize

# k-means is fitted on a sample of this size; the other points are assigned to the nearest centroid.
_MAX_FIT_POINTS = 12_000
_RESTART_BUDGET = 4_000_000  # The upper bound on point count × cluster count × restart count.
_SHRINKAGE = 2  # The multiple of the mean variance that is added to the covariance's diagonal.


def assign_clusters(
    points: FloatArray,
    cluster_count: int,
    seed: int = 0,
    max_restarts: int = 10,
    neighbour_count: int = 1,
    smoothing_round_count: int = 1,
) -> IntArray:
    """Return each point's cluster id, where 0 is the largest cluster. Identical `points` share a cluster.

    If `neighbour_count` is above 1, each point is first replaced by the mean direction of that many nearest points,
    `smoothing_round_count` times, which reduces noise.
    """
    from sklearn.cluster import KMeans
    from sklearn.exceptions import ConvergenceWarning

    fit_rows = np.random.default_rng(seed).permutation(len(points))[: max(_MAX_FIT_POINTS, 10 * cluster_count)]
    fit_points = points[fit_rows]
    if neighbour_count > 1:
        neighbours = CosineSearch(fit_points).find_nearest(fit_points, [()] * len(fit_points), neighbour_count)
        neighbour_rows = np.array([matches.rows for matches in neighbours])
        for _ in range(smoothing_round_count):
            fit_points = l2_normalize(fit_points[neighbour_rows].sum(axis=1))
    restart_count = int(np.clip(_RESTART_BUDGET // (len(fit_points) * cluster_count), 1, max_restarts))
    model = KMeans(min(cluster_count, len(fit_points)), n_init=restart_count, max_iter=100, random_state=seed)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model.fit(fit_points)
    cluster_ids = model.predict(points)
    cluster_ids[fit_rows] = model.labels_
    return np.argsort(np.argsort(-np.bincount(cluster_ids), kind="stable"))[cluster_ids]


class LinearClassifier(NamedTuple):
    """Extends clusters to new points by linear discriminant analysis. Class 0 is the largest, and none is empty.

    The nearest centroid would be simpler, but loses part of the accuracy that smoothing gave the clusters.
    """

    coefficients: FloatArray  # Of shape (dimensions, classes).
    biases: FloatArray

    @classmethod
    def fit(cls, points: FloatArray, cluster_ids: IntArray) -> Self:
        means = np.array([points[cluster_ids == cluster].mean(axis=0) for cluster in range(cluster_ids.max() + 1)])
        step = len(points) // _MAX_FIT_POINTS + 1
        residuals = (points[::step] - means[cluster_ids[::step]]).astype(np.float64)
        covariance = residuals.T @ residuals / len(residuals)
        covariance += (_SHRINKAGE * covariance.diagonal().mean() + 1e-6) * np.eye(len(covariance))
        coefficients = np.linalg.solve(covariance, means.T)
        biases = -0.5 * (means.T * coefficients).sum(axis=0)
        sizes = np.bincount(cls(coefficients, biases).predict(points))
        order = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]
        return cls(coefficients[:, order], biases[order])

    def predict(self, points: FloatArray) -> IntArray:
        batches = np.array_split(points, len(points) // _MAX_FIT_POINTS + 1)
        return np.concatenate([(batch @ self.coefficients + self.biases).argmax(axis=1) for batch in batches])
