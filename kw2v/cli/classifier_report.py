"""The report that `kw2v classify` and `kw2v sentiment train` print."""

from collections.abc import Iterator

from kw2v.cli.formatting import align_columns, format_interval, strip_control_characters
from kw2v.storage.schema import JsonObject

_MAX_CONFUSION_MATRIX_CLASSES = 12  # With more, the most confused pairs are listed.
_METRIC_NAMES = {"accuracy": "accuracy", "micro_f1": "micro-F1"}
_MODEL_NAMES = {"": "kw2v", "baseline_": "TF-IDF + linear SVM", "majority_": "majority class"}


def _format_validation(summary: JsonObject) -> str:
    metric = summary["metric"]
    if not (validation := summary["validation"]):
        return f"There are too few labels to estimate the {_METRIC_NAMES[metric]}. Label several texts of each class."
    return (
        f"{'Cross-validated' if validation['folds'] > 1 else 'Validation'} {_METRIC_NAMES[metric]} on "
        f"{validation['texts']:,} distinct labelled texts: {validation[metric]:.3f} "
        f"(95% interval {format_interval(validation[f'{metric}_interval'])}), macro-F1 {validation['macro_f1']:.3f}.\n"
        "This measures the labelled rows, so it holds for the others only if the labelled ones are a random sample.\n"
        "It is too low if they include suggested rows, which are the hardest."
    )


def _format_test_scores(summary: JsonObject) -> Iterator[str]:
    metric = summary["metric"]
    score_rows = (
        (
            name,
            f"{summary[prefix + metric]:.3f}",
            format_interval(summary[f"{prefix}{metric}_interval"]),
            f"{summary[f'{prefix}macro_f1']:.3f}",
        )
        for prefix, name in _MODEL_NAMES.items()
    )
    yield f"Tested on {summary['test_texts']:,} others, of which {summary['distinct_test_texts']:,} are distinct.\n"
    yield from align_columns([("", _METRIC_NAMES[metric], "95% interval", "macro-F1"), *score_rows])
    if not summary["beats_baseline"]:
        yield "The model does not beat the baseline. More labelled texts, --pretrained or --sentence-model may help."


def _format_classes(summary: JsonObject) -> Iterator[str]:
    """Tabulate whichever of each class's counts and scores `summary` has."""
    class_scores = summary.get("by_class") or (summary.get("validation") or {}).get("by_class", ())
    columns = {
        "class": summary["classes"],
        "labelled": summary.get("labelled_counts"),
        "predicted": summary.get("predicted_counts"),
        **{
            name: [f"{scores[name]:.3f}" if scores["texts"] else "-" for scores in class_scores]
            for name in ("precision", "recall")
        },
    }
    return align_columns(zip(*([name, *values] for name, values in columns.items() if values), strict=True))


def _format_confusions(summary: JsonObject) -> Iterator[str]:
    classes = summary["classes"]
    if len(classes) > _MAX_CONFUSION_MATRIX_CLASSES:
        return align_columns(
            [("most confused: true", "predicted", "texts"), *map(tuple, map(dict.values, summary["most_confused"]))]
        )
    rows = ([label, *counts] for label, counts in zip(classes, summary["confusion_matrix"], strict=True))
    return align_columns([("true \\ predicted", *classes), *rows])


def format_report(summary: JsonObject, model_directory: str | None) -> Iterator[str]:
    """Format what was read, the scores if a model was trained, the classes, and where the model was saved."""
    yield from (f"Read {strip_control_characters(source)}" for source in summary["sources"])
    if "training_texts" in summary:
        copy_count = summary["copies_left_out"]
        copies = f", without {copy_count:,} near-copies of test texts" * bool(copy_count)
        yield f"Learned {len(summary['classes']):,} classes from {summary['training_texts']:,} labelled texts{copies}."
        yield from _format_test_scores(summary) if summary["test_texts"] else [_format_validation(summary)]
    yield from ("", *_format_classes(summary), "")
    if "confusion_matrix" in summary:
        yield from (*_format_confusions(summary), "")
    if summary.get("refitted_texts"):
        has_kept_network = summary["architecture"] == "combined" and summary["member_weights"].get("network")
        network_note = ", apart from its network" * bool(has_kept_network)
        yield f"After scoring, the model was refitted on all {summary['refitted_texts']:,} texts{network_note}."
    if model_directory:
        yield f"Saved in {model_directory}{', with these scores in report.png' * bool(summary['test_texts'])}."
        if summary["sentence_model"]:
            yield "With a sentence model there is no SavedModel or model.keras: predict with kw2v."
