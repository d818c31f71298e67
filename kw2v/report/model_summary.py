"""A model's scores, corpus, settings and hints, as text for the words page."""

from collections.abc import Sequence
from pathlib import PureWindowsPath
from typing import NamedTuple

from kw2v.analysis.evaluation import Score, evaluate, get_metric
from kw2v.analysis.loss_diagnosis import NORMAL_TRAINING_MESSAGE, diagnose_losses
from kw2v.analysis.sample_queries import get_corpus_advice
from kw2v.files.reading.read_statistics import format_skipped_counts
from kw2v.settings import FIELDS, Settings
from kw2v.storage.schema import JsonObject, deserialize
from kw2v.vectors.word_vectors import WordVectors

type TableRows = list[tuple[str, ...]]

_SCORED_WORD_COUNT = 30_000
# General news covers 90% of the built-in analogies; reviews, support questions and financial texts cover 8% to 40%.
_MIN_ANALOGY_COVERAGE = 0.6
_MIN_GOOD_ACCURACY = 0.6
_MIN_FAIR_ACCURACY = 0.45  # Training on a million tokens without pretrained vectors gives an accuracy of about 0.4.
_MAX_CONVERGED_LOSS_DECREASE = 0.03  # The relative loss decrease in the last epoch.
_MAIN_SETTINGS = ("dim", "window", "negatives", "epochs", "min_count", "learning_rate")
_MACHINE_SETTINGS = ("threads", "step", "device")
_MAX_SOURCE_COUNT = 5
_METRIC_FORMATS = {
    "accuracy": "{:.0%} correct",
    "spearman": "Spearman {:.2f}, where 1 is perfect",
    "precision": "{:.0%} of the neighbours are in the same category",
}


class ModelSummary(NamedTuple):
    hints: list[str]
    scores: TableRows
    warning: str | None = None
    corpus: Sequence[tuple[str, ...]] = ()
    settings: Sequence[tuple[str, ...]] = ()
    losses: Sequence[float] = ()


def _format_scores(scores: Sequence[Score]) -> TableRows:
    rows: TableRows = []
    for score in scores:
        sections = {f"· {name}": section for name, section in score.get("sections", {}).items() if section["answered"]}
        for name, section_score in {score["name"]: score, **sections}.items():
            metric, value = get_metric(section_score)
            text = "no score" if value is None else _METRIC_FORMATS[metric].format(value)
            rows.append((name, text, f"has the words of {section_score['answered']:,} of {section_score['total']:,}"))
    return rows


def _format_corpus(statistics: JsonObject, read_options: JsonObject) -> TableRows:
    # Format version 1 stored complete paths. `PureWindowsPath` splits at both slashes and backslashes.
    sources = [PureWindowsPath(source).name for source in statistics["sources"]]
    omitted_count = len(sources) - _MAX_SOURCE_COUNT
    values = {
        "Read": ", ".join(sources[:_MAX_SOURCE_COUNT]) + (f" and {omitted_count:,} more" if omitted_count > 0 else ""),
        "Columns": ", ".join(read_options.get("column", ())),
        "Kept": "{documents:,} documents, {tokens:,} tokens, {vocabulary:,} distinct words".format_map(statistics),
        "Skipped": "; ".join(format_skipped_counts(statistics.get("left_out", {}))),
        "Started from": statistics.get("pretrained", {}).get("source"),
        "Continued from": statistics.get("base_model"),
    }
    return [(name, value) for name, value in values.items() if value]


def _format_setting_value(value: object) -> str:
    if isinstance(value, bool):
        return "on" if value else "off"
    return f"{value:.3g}" if isinstance(value, float) else str(value)


def _format_settings(stored_settings: JsonObject) -> TableRows:
    """Return (description, option, value) for each main setting, and for any other that differs from its default."""
    return [
        (
            field.metadata["help"].replace("`", "").capitalize(),
            f"--{name.replace('_', '-')}",
            _format_setting_value(value),
        )
        for name, value in stored_settings.items()
        if (field := FIELDS.get(name))
        and (name in _MAIN_SETTINGS or (name not in _MACHINE_SETTINGS and value != field.default))
    ]


def summarize_model(vectors: WordVectors, metadata: JsonObject | None, scores: Sequence[Score]) -> ModelSummary:
    """Summarize `vectors` and their `metadata`. `scores` defaults to the built-in analogies, if enough are covered."""
    hints = ["The best test is yours: look up a few words that you know well, and see whether their neighbours fit."]
    (builtin_score,) = evaluate(vectors, restrict_vocab=_SCORED_WORD_COUNT)
    if builtin_score["coverage"] >= _MIN_ANALOGY_COVERAGE and (accuracy := builtin_score["accuracy"]) is not None:
        grade = "good" if accuracy >= _MIN_GOOD_ACCURACY else "fair" if accuracy >= _MIN_FAIR_ACCURACY else "weak"
        hints.insert(
            0, f"Its general knowledge is {grade}: it solves {accuracy:.0%} of a small set of English analogies."
        )
        scores = scores or [builtin_score]
    if not metadata:
        return ModelSummary(hints, _format_scores(scores))

    statistics = metadata["corpus"]
    losses = metadata["losses"]
    read_options = metadata.get("read_options", {})
    has_prior = "pretrained" in statistics or "base_model" in statistics
    warning = diagnose_losses(losses, deserialize(Settings, metadata["settings"]), has_prior)
    is_converged = len(losses) > 1 and losses[-1] >= (1 - _MAX_CONVERGED_LOSS_DECREASE) * losses[-2]
    convergence_hint = None if warning or is_converged else "The loss was still falling at the end. Try more --epochs."
    advice = get_corpus_advice(vectors, statistics, read_options)
    return ModelSummary(
        list(filter(None, [warning or NORMAL_TRAINING_MESSAGE, *hints, advice, convergence_hint])),
        _format_scores(scores),
        warning,
        _format_corpus(statistics, read_options),
        _format_settings(metadata["settings"]),
        losses,
    )
