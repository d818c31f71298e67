"""`classify_texts`: predict the missing labels of a table."""

import dataclasses
from typing import NamedTuple, Unpack

import numpy as np
import pandas as pd

from kw2v.api.classifier import SentimentClassifier, TrainingKeywords, resolve_classifier
from kw2v.api.predict import restore_index
from kw2v.api.sentiment import open_model_output, parse_keywords, train_on_split
from kw2v.arrays import IntArray
from kw2v.errors import Kw2vError
from kw2v.files.arrow_columns import build_column
from kw2v.files.paths import InputData, PathLike
from kw2v.files.reading.dataframes import to_dataframe
from kw2v.files.reading.read_options import READ_KEYWORDS
from kw2v.files.writing.atomic_write import validate_outputs
from kw2v.files.writing.table_writer import append_results, validate_table_path, write_table
from kw2v.sentiment.data.tables import LabelledTable, format_label_cell, read_labelled_table
from kw2v.sentiment.inference.prediction_table import Predictions, decode_inference, warn_of_domain_shift
from kw2v.sentiment.training.active_learning import select_uncertain_rows
from kw2v.sentiment.training.evaluation import split_tables
from kw2v.storage.schema import JsonObject

_SUGGESTION_COUNT = 20


class Classification(NamedTuple):
    """The result of `classify_texts`.

    Attributes:
        rows: Every row and column of the input, with `predicted` and `probability`.
        summary: What `kw2v classify --json` prints.
        classifier: The `SentimentClassifier` that made the predictions.
    """

    rows: pd.DataFrame
    summary: JsonObject
    classifier: SentimentClassifier


def _suggest_rows(
    table: LabelledTable, rows: IntArray, predictions: Predictions, is_multi_label: bool
) -> list[JsonObject]:
    """Describe those of the `rows` whose `predictions` are most uncertain."""
    texts = [table.texts[row] for row in rows]
    return [
        {
            "row": int(rows[index]),
            "line": int(table.records.line_numbers[rows[index]]),
            "text": texts[index],
            "predicted": predictions.labels[index],
            "probability": float(predictions.label_probabilities[index]),
        }
        for index in select_uncertain_rows(texts, predictions.class_probabilities, is_multi_label, _SUGGESTION_COUNT)
    ]


def classify_texts(
    table: InputData,
    label: str | int | None = None,
    output: PathLike | None = None,
    *,
    model: SentimentClassifier | PathLike | None = None,
    save: PathLike | None = None,
    overwrite: bool = False,
    verbose: bool = False,
    **keywords: Unpack[TrainingKeywords],
) -> Classification:
    """Predict the empty labels of a table, from its labelled rows or with a saved model, as `kw2v classify` does.

    A labelled row keeps its label, with a probability of 1. A row without an in-vocabulary word gets neither.

    Example:
        >>> texts = ["my card is lost", "my parcel is late", "a lost card", "a late parcel"]
        >>> table = pd.DataFrame({"text": texts, "label": ["card", "delivery", None, None]})
        >>> classify_texts(table, vectors="random").rows["predicted"].tolist()
        ['card', 'delivery', 'card', 'delivery']

    Args:
        table: A file or a DataFrame.
        label: The column of labels, which is empty in the rows to predict. With a `model`, the default is the column
            that it was trained on, if `table` has it.
        output: A table to write the result's rows to.
        model: A fitted `SentimentClassifier` or its directory, to apply instead of training one.
        save: A model directory to write.
        overwrite: Whether to replace an existing `output` or `save`.
        verbose: Whether to show progress on standard error.
        **keywords: `column`, `encoding`, `separator` and `header`, and the parameters of `SentimentClassifier`.

    Returns:
        The table's `rows` with their predictions, a `summary` and the `classifier`.

    Raises:
        Kw2vError: If an argument or a label is invalid, or an output is an input or may not be replaced.
    """
    classifier, read_options = parse_keywords(keywords)
    threads = classifier.threads
    validate_outputs([output and validate_table_path(output)], [table, model], overwrite)
    if model is None:
        with open_model_output(save, overwrite) as directory_output:
            labelled_table = read_labelled_table(table, read_options, label, is_partly_labelled=True)
            split = split_tables(labelled_table, None, 0, classifier.label_separator, classifier.seed)
            report = train_on_split(
                classifier, [labelled_table], split, directory_output, refit=False, verbose=verbose
            ).summary
    else:
        if training_names := sorted(keywords.keys() - {*READ_KEYWORDS, "threads"}) + ["save"] * bool(save):
            raise Kw2vError(f"`{training_names[0]}` applies to training, and `model` is already trained. Omit one.")
        classifier = resolve_classifier(model)
        metadata = classifier._get_predictor().metadata
        read_options = dataclasses.replace(read_options, trained_columns=metadata.text_columns)
        labelled_table = read_labelled_table(
            table, read_options, label, is_partly_labelled=True, trained_label=metadata.label_column
        )
        report = {
            "sources": [labelled_table.records.statistics.format_summary()],
            "classes": classifier.classes_.tolist(),
        }

    predictor = classifier.predictor_
    unlabelled_rows = np.flatnonzero([cell is None for cell in labelled_table.labels])
    inference = predictor.infer([labelled_table.texts[row] for row in unlabelled_rows], threads)
    if model is not None:
        warn_of_domain_shift(predictor, int(inference.token_counts.sum()), int(inference.training_token_counts.sum()))
    predictions = decode_inference(predictor, inference)
    cells = np.array(list(map(format_label_cell, labelled_table.labels)), object)
    cells[unlabelled_rows] = predictions.labels
    probabilities = np.ones(len(cells))
    probabilities[unlabelled_rows] = predictions.label_probabilities
    rows = append_results(
        labelled_table.records.rows, {"predicted": build_column(cells.tolist()), "probability": probabilities}
    )
    if output:
        write_table(rows, output, overwrite)
    predicted = predictor.select_labels(predictions.class_probabilities[inference.is_classifiable])
    summary = {
        **report,
        "source": report["sources"][0],
        "rows": len(rows),
        "predicted_rows": len(predicted.targets),
        "unclassified_rows": len(unlabelled_rows) - len(predicted.targets),
        "predicted_counts": predicted.targets.sum(axis=0).tolist(),
        "label_next": _suggest_rows(labelled_table, unlabelled_rows, predictions, predicted.is_multi_label),
        "output": output and str(output),
        "saved": save and str(save),
    }
    return Classification(restore_index(to_dataframe(rows), table), summary, classifier)
