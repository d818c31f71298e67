"""The plot of a corpus's topics."""

import math

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from kw2v.documents.topics import Topics
from kw2v.report.colours import COLOURS
from kw2v.report.figures import apply_style, create_figure, format_label

_MAX_TOPIC_COUNT = 40
_MAX_COLUMN_COUNT = 4
_MIN_FRACTION_OF_MEDIAN = 0.2  # A period with fewer rows is a gap, since its shares are noise.


def _plot_sizes(titles: list[str], sizes: pd.Series) -> Figure:
    figure = create_figure(10, 1.2 + 0.28 * len(titles))
    axes = figure.subplots()
    labels = [format_label(title, 60) for title in titles]
    axes.bar_label(axes.barh(range(len(titles)), sizes, color=COLOURS[0], tick_label=labels), padding=3)
    axes.set_title("Rows in each topic", loc="left")
    axes.set_ylim(len(titles) - 0.4, -0.6)
    return figure


def _style_trend_axes(axes: Axes, title: str, period_starts: pd.Index) -> None:
    axes.set_title(title, size=10, loc="left")
    axes.set(xlim=period_starts[[0, -1]], ylim=0)
    date_locator = AutoDateLocator(minticks=2, maxticks=5)
    axes.xaxis.set(major_locator=date_locator, major_formatter=ConciseDateFormatter(date_locator))
    axes.locator_params("y", nbins=3, steps=[1, 2, 5, 10])
    axes.tick_params(labelsize=8)


def _plot_trends(titles: list[str], sizes: pd.Series, shares: pd.DataFrame, totals: pd.Series) -> Figure:
    shares = shares.mask(totals < _MIN_FRACTION_OF_MEDIAN * totals[totals > 0].median(), axis=0)
    column_count = min(_MAX_COLUMN_COUNT, len(titles))
    row_count = math.ceil(len(titles) / column_count) + 1
    figure = create_figure(3.3 * column_count, 0.7 + 1.5 * row_count)
    figure.suptitle("Each topic's share of the rows, with its row count", x=0.01, ha="left")
    grid = figure.add_gridspec(row_count, column_count)
    for topic, (title, size) in enumerate(zip(titles, sizes, strict=True)):
        axes = figure.add_subplot(grid[topic])
        colour = COLOURS[topic % len(COLOURS)]
        axes.fill_between(shares.index, shares.iloc[:, topic], color=colour, alpha=0.75)  # NaN leaves a gap.
        axes.yaxis.set_major_formatter(PercentFormatter(1, 0))
        _style_trend_axes(axes, f"{format_label(title, 30)} ({size:,})", shares.index)
    axes = figure.add_subplot(grid[-1, :])
    axes.plot(shares.index, totals, color="grey", marker="o", markersize=3)
    _style_trend_axes(axes, "Rows in each period", shares.index)
    return figure


def plot_topics(topics: Topics) -> Figure:
    """Plot up to 40 topics: each one's share of the rows over time or, without several periods, its row count.

    Args:
        topics: The result of `DocumentIndex.topics`.

    Returns:
        A matplotlib figure.
    """
    summary = topics.summary.head(_MAX_TOPIC_COUNT)
    titles = [f"{topic}: {name}" for topic, name in summary["name"].items()]
    shares, counts = topics.over_time, topics.counts_over_time
    if shares is None or counts is None or len(shares) < 2:
        return apply_style(_plot_sizes(titles, summary["size"]))
    return apply_style(_plot_trends(titles, summary["size"], shares, counts.sum(axis=1)))
