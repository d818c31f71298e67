"""The plot of a forecast's test results and training losses."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from kw2v.report.colours import COLOURS
from kw2v.report.figures import apply_style, create_figure, draw_losses

_CURVE_NAMES = {"loss": "training", "val_loss": "validation"}


def plot_forecast(
    close: pd.Series,
    targets: pd.Series,
    predictions: Mapping[str, pd.Series],
    period: str,
    history: Mapping[str, Sequence[float]],
) -> Figure:
    """Plot the `close` price, each predictor's cumulative correct minus incorrect `predictions`, and the losses.

    `targets` is indexed by test date. `period` is "day", "week" or "month".
    `history` is the final fit's Keras history.
    """
    figure = create_figure(10, 9)
    price_axes, score_axes, loss_axes = figure.subplots(3, 1)
    test_dates = targets.index
    price_axes.plot(close.index, close, color="#33404f", linewidth=1)
    price_axes.axvspan(test_dates[0], test_dates[-1], color=COLOURS[0], alpha=0.1, label="walk-forward test period")
    price_axes.set_title("Price", loc="left")
    price_axes.legend(frameon=False)

    random_baseline_bounds = 1.96 * np.sqrt(np.arange(1, len(targets) + 1))
    score_axes.fill_between(
        test_dates,
        -random_baseline_bounds,
        random_baseline_bounds,
        color="grey",
        alpha=0.12,
        linewidth=0,
        label="95% of random guessers",
    )
    for (name, predicted), colour in zip(predictions.items(), COLOURS, strict=False):
        net_correct = np.cumsum(np.where(predicted == targets, 1, -1))
        score_axes.plot(test_dates, net_correct, color=colour, label=name, linewidth=2 if name == "model" else 1)
    score_axes.set_title(f"Correct {period}s minus incorrect {period}s", loc="left")
    score_axes.legend(ncols=4, frameon=False)

    draw_losses(loss_axes, {name: history[key] for key, name in _CURVE_NAMES.items() if key in history})
    return apply_style(figure)
