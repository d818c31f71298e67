"""Projects vectors to two dimensions."""

from typing import NamedTuple

import numpy as np

from kw2v.arrays import FloatArray
from kw2v.settings import validate_choice
from kw2v.vectors.neighbours import CosineSearch, l2_normalize

PROJECTION_METHODS = ("pca", "tsne")
_MIN_TSNE_POINTS = 5
# With these t-SNE parameters, 5,000 words take under a second, and over a third of each word's ten nearest neighbours
# remain its neighbours in the projection.
_PERPLEXITY = 8
_EXAGGERATION_ITERATIONS = 20
_TSNE_ITERATIONS = 80


class Projection(NamedTuple):
    points: FloatArray  # (vector count, 2)
    explained_variance: tuple[float, float] | None  # Each PCA axis's fraction of the variance; None for t-SNE.


def _project_pca(vectors: FloatArray) -> Projection:
    # Implemented with NumPy, because importing scikit-learn's PCA adds a second to each command.
    centered = vectors - vectors.mean(axis=0)
    components = np.linalg.eigh(centered.T @ centered)[1][:, ::-1][:, :2]
    points = np.pad(centered @ components, [(0, 0), (0, 2 - components.shape[1])])
    first_fraction, second_fraction = np.square(points).sum(axis=0) / (np.square(centered).sum() or 1)
    return Projection(points, (float(first_fraction), float(second_fraction)))


def _project_tsne(unit_vectors: FloatArray, pca_points: FloatArray) -> Projection:
    import openTSNE
    from openTSNE.nearest_neighbors import PrecomputedNeighbors

    neighbour_count = min(3 * _PERPLEXITY, len(unit_vectors) - 1)
    self_rows = [[row] for row in range(len(unit_vectors))]
    matches = CosineSearch(unit_vectors).find_nearest(unit_vectors, self_rows, neighbour_count)
    rows, cosines = map(np.array, zip(*matches, strict=True))
    neighbours = PrecomputedNeighbors(rows, np.sqrt(np.maximum(2 - 2 * cosines.astype(np.float64), 0)))
    affinities = openTSNE.affinity.PerplexityBasedNN(perplexity=neighbour_count / 3, knn_index=neighbours)
    jitter = np.random.default_rng(0).normal(0, 1e-6, pca_points.shape)  # Separates identical points.
    tsne = openTSNE.TSNE(
        early_exaggeration_iter=_EXAGGERATION_ITERATIONS,
        n_iter=_TSNE_ITERATIONS,
        negative_gradient_method="fft" if len(unit_vectors) > 1000 else "bh",
        min_num_intervals=20,
        ints_in_interval=2,
    )
    initial_points = 1e-4 * pca_points / (pca_points.std() or 1) + jitter
    return Projection(np.asarray(tsne.fit(affinities=affinities, initialization=initial_points)), None)


def project_vectors(vectors: FloatArray, method: str = "pca") -> Projection:
    """Project the normalized `vectors`, since cosine similarity compares only directions."""
    unit_vectors = l2_normalize(vectors)
    pca = _project_pca(unit_vectors)
    is_tsne = validate_choice("method", method, PROJECTION_METHODS) == "tsne"
    can_run_tsne = len(unit_vectors) >= _MIN_TSNE_POINTS and pca.points.any()
    return _project_tsne(unit_vectors, pca.points) if is_tsne and can_run_tsne else pca
