"""Scores walk-forward predictions against two baselines."""

import pandas as pd
from sklearn import metrics

from kw2v.analysis.intervals import compute_wilson_interval
from kw2v.storage.schema import JsonObject


def get_predicted_directions(predictions: pd.DataFrame) -> dict[str, pd.Series]:
    """Return, for the model and for each baseline, whether it predicted a rise on each day."""
    return {
        "model": predictions["probability"] > 0.5,
        "majority": predictions["past_rate"] > 0.5,
        "yesterday": predictions["yesterday"],
    }


def score_predictions(predictions: pd.DataFrame) -> JsonObject:
    """Score the result of `walk_forward`. `beats_baselines` compares the lower bound of the 95% interval."""
    targets = predictions["rose"].to_numpy()
    probabilities = predictions["probability"]
    is_correct = {name: column.to_numpy() == targets for name, column in get_predicted_directions(predictions).items()}
    accuracies = {name: float(mask.mean()) for name, mask in is_correct.items()}
    interval = compute_wilson_interval(is_correct["model"])
    return {
        "test_days": len(targets),
        "test_period": [str(day.date()) for day in predictions.index[[0, -1]]],
        "accuracy": accuracies["model"],
        "accuracy_interval": interval,
        "auc": float(metrics.roc_auc_score(targets, probabilities)) if len(set(targets)) == 2 else None,
        "log_loss": float(metrics.log_loss(targets, probabilities, labels=[False, True])),
        "baseline_accuracy": accuracies["majority"],
        "baseline_log_loss": float(metrics.log_loss(targets, predictions["past_rate"], labels=[False, True])),
        "yesterday_accuracy": accuracies["yesterday"],
        "beats_baselines": interval[0] > max(accuracies["majority"], accuracies["yesterday"]),
    }
