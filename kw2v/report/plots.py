"""The loss curve and the scatter plot of words."""

import unicodedata
from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from kw2v.analysis.projection import project_vectors
from kw2v.analysis.sample_queries import select_shareable_words, select_word_groups
from kw2v.arrays import FloatArray
from kw2v.report.colours import COLOURS
from kw2v.report.figures import apply_style, create_figure, draw_losses, format_label
from kw2v.report.html_page import scale_to_unit_square
from kw2v.settings import validate_number
from kw2v.storage.loading import VectorsLike, resolve_vectors

_DEFAULT_GROUP_COUNT = 8
_DEFAULT_NEIGHBOUR_COUNT = 6
_MAX_LABEL_LENGTH = 30
_MARGIN_FRACTION = 0.08
_FIGURE_INCHES = (11, 8)
_AXES_BOUNDS = (0.04, 0.05, 0.94, 0.89)  # Left, bottom, width and height, as fractions of the figure.
# `_FONT_SIZE` and `_AXES_SIZE` are in typographic points, which are also the data units of the axes.
_FONT_SIZE = 10
_AXES_SIZE = np.array(_FIGURE_INCHES) * 72 * _AXES_BOUNDS[2:]


def plot_losses(losses: Sequence[float], is_summed: bool = False) -> Figure:
    """Plot the loss of each epoch: the sum over its steps if `is_summed`, else the mean per couple."""
    figure = create_figure(7, 4, is_constrained=False)  # A constrained layout is slower: it draws the figure twice.
    y_label = "cross-entropy, " + ("sum over steps" if is_summed else "mean per couple")
    draw_losses(figure.add_axes((0.18, 0.13, 0.79, 0.78)), {"training": losses}, y_label)
    return apply_style(figure)


def _estimate_half_size(label: str) -> FloatArray:
    width = sum(1.0 if unicodedata.east_asian_width(character) == "W" else 0.62 for character in label)
    return np.array([width, 1.15]) * _FONT_SIZE / 2


def _lay_out_labels(points: FloatArray, half_sizes: FloatArray) -> FloatArray:
    """Return each label's center: the candidate nearest to its point that overlaps the fewest markers and labels."""
    angles = np.tile(np.linspace(0, 2 * np.pi, 16, endpoint=False), 14)
    directions = np.column_stack([np.cos(angles), np.sin(angles)])
    distances = np.repeat(4 + 9 * np.arange(14), 16)[:, None]
    occupied_centers = points
    occupied_half_sizes = np.full(points.shape, 2.5)
    for point, half_size in zip(points, half_sizes, strict=True):
        candidates = point + np.clip(1.5 * directions, -1, 1) * half_size + directions * distances
        overlaps = (np.abs(candidates[:, None] - occupied_centers) < half_size + occupied_half_sizes).all(axis=2)
        is_outside = ((candidates < half_size) | (candidates > _AXES_SIZE - half_size)).any(axis=1)
        best_index = (overlaps.sum(axis=1) + 9 * is_outside).argmin()
        occupied_centers = np.vstack([occupied_centers, candidates[best_index]])
        occupied_half_sizes = np.vstack([occupied_half_sizes, half_size])
    return occupied_centers[len(points) :]


def plot_words(
    vectors: VectorsLike,
    words: Sequence[str] = (),
    neighbours: int = 0,
    pairs: Sequence[Sequence[str]] = (),
    method: str = "pca",
) -> Figure:
    """Draw a scatter plot of words. Without `words` or `pairs`, it shows groups of related words.

    Args:
        vectors: `WordVectors`, or a path that `kw2v.load` opens.
        words: The words to plot.
        neighbours: The number of nearest neighbours to add for each word.
        pairs: Pairs of words to join with arrows, such as `[("paris", "france")]`.
        method: The projection to two dimensions, "pca" or "tsne".

    Returns:
        A matplotlib `Figure`. A notebook displays it, and its `savefig` writes it.

    Raises:
        UnknownWordError: If a word has no vector.

    Example:

    >>> vectors = kw2v.WordVectors(["oil", "gas", "rain"], [[1, 0], [1, 1], [0, 1]])
    >>> plot_words(vectors, ["oil"], neighbours=1).axes[0].get_title("left")
    '2 word vectors, projected by PCA'
    """
    vectors = resolve_vectors(vectors)
    neighbours = validate_number("neighbours", neighbours, int, 0, 500)
    words = [words] if isinstance(words, str) else words
    groups = [[word, *(neighbour for neighbour, _ in vectors.most_similar(word, topn=neighbours))] for word in words]
    if not neighbours and not pairs:
        groups = [list(words)] if words else []
    groups += [list(pair_words) for pair_words in zip(*pairs, strict=True)]
    if not groups:
        shareable_vectors = select_shareable_words(vectors)
        group_size = 1 + (neighbours or _DEFAULT_NEIGHBOUR_COUNT)
        groups = select_word_groups(shareable_vectors, _DEFAULT_GROUP_COUNT, group_size) or [
            shareable_vectors.words[:50]
        ]
    colour_by_word: dict[str, str] = {}
    for group_index, group in enumerate(groups):
        for word in group:
            colour_by_word.setdefault(word, COLOURS[group_index % len(COLOURS)])
    plotted_words = list(colour_by_word)
    projection, explained_variance = project_vectors(vectors[plotted_words], method)
    points = (_MARGIN_FRACTION + (1 - 2 * _MARGIN_FRACTION) * scale_to_unit_square(projection)) * _AXES_SIZE
    labels = [format_label(word, _MAX_LABEL_LENGTH) for word in plotted_words]
    half_sizes = np.array(list(map(_estimate_half_size, labels)))

    figure = create_figure(*_FIGURE_INCHES, is_constrained=False)
    axes = figure.add_axes(_AXES_BOUNDS, xlim=(0, _AXES_SIZE[0]), ylim=(0, _AXES_SIZE[1]), xticks=[], yticks=[])
    axes.set_title(f"{len(labels)} word vectors, projected by {'PCA' if explained_variance else 't-SNE'}", loc="left")
    for number, axis, fraction in zip((1, 2), (axes.xaxis, axes.yaxis), explained_variance or (), strict=False):
        axis.set_label_text(f"Principal component {number} ({fraction:.1%} of the variance)")
    axes.scatter(points[:, 0], points[:, 1], s=16, c=list(colour_by_word.values()), zorder=3)
    centers = _lay_out_labels(points, half_sizes)
    edges = np.clip(points, centers - half_sizes, centers + half_sizes)
    for label, colour, point, center, edge in zip(labels, colour_by_word.values(), points, centers, edges, strict=True):
        axes.text(center[0], center[1], label, color=colour, size=_FONT_SIZE, ha="center", va="center")
        if np.linalg.norm(edge - point) > _FONT_SIZE:
            axes.plot(*np.column_stack([point, edge]), color=colour, linewidth=0.5, alpha=0.5)
    for pair in pairs:
        tail, head = (points[plotted_words.index(word)] for word in pair)
        axes.annotate("", head, tail, arrowprops={"arrowstyle": "->", "color": "grey"})
    return apply_style(figure)
