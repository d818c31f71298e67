"""`classify_texts`: predict the missing labels of a table."""

import contextlib
from typing import TYPE_CHECKING, NamedTuple, Unpack

import numpy as np

from kw2v.api.classifier import ClassifierParameters, SentimentClassifier
from kw2v.api.predict import restore_index
from kw2v.api.sentiment import create_classifier
from kw2v.errors import Kw2vError
from kw2v.files.dataframes import to_dataframe
from kw2v.files.paths import InputData, PathLike
from kw2v.files.read_options import ColumnSelector, ReadOptions
from kw2v.files.table_writer import append_results, validate_table_path, write_table
from kw2v.progress import log_progress
from kw2v.sentiment.data.labels import decode_labels, encode_labels
from kw2v.sentiment.data.tables import LabelledTable, read_labelled_table
from kw2v.sentiment.data.training_data import TrainingData
from kw2v.sentiment.inference.prediction_table import Predictions, decode_inference
from kw2v.sentiment.training.active_learning import select_uncertain_rows
from kw2v.sentiment.training.evaluation import summarize_fit
from kw2v.storage.model_directory import create_model_output
from kw2v.storage.schema import SENTIMENT, JsonObject

if TYPE_CHECKING:
    import pandas as pd

_SUGGESTION_COUNT = 20


class Classification(NamedTuple):
    rows: pd.DataFrame  # Every row and column of the input, with `predicted` and `probability`.
    summary: JsonObject  # What `kw2v classify --json` prints.
    classifier: SentimentClassifier


def _suggest_rows(table: LabelledTable, predictions: Predictions, is_multi_label: bool) -> list[JsonObject]:
    """Describe the unlabelled rows with the most uncertain `predictions`, which has one entry per unlabelled row."""
    indices = np.flatnonzero(np.isfinite(predictions.label_probabilities))
    if not len(indices):
        return []
    rows = np.flatnonzero(~table.is_labelled)[indices]
    texts = [table.texts[row] for row in rows]
    selected = select_uncertain_rows(texts, predictions.class_probabilities[indices], is_multi_label, _SUGGESTION_COUNT)
    return [
        {
            "row": int(row),
            "line": int(table.records.line_numbers[row]),
            "text": table.texts[row],
            "predicted": predictions.labels[index],
            "probability": float(predictions.label_probabilities[index]),
        }
        for index, row in zip(indices[selected], rows[selected], strict=True)
    ]


def classify_texts(
    table: InputData,
    label: str | int | None = None,
    output: PathLike | None = None,
    *,
    save: PathLike | None = None,
    overwrite: bool = False,
    verbose: bool = False,
    column: ColumnSelector | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    **parameters: Unpack[ClassifierParameters],
) -> Classification:
    """Learn from the labelled rows of `table`, and predict the others, as `kw2v classify` does.

    A labelled row keeps its label, with a probability of 1. A row without an in-vocabulary word gets neither.

    `table`: a file or a DataFrame, read with `column`, `encoding` and `separator`.
    `label`: the column of labels, which is empty in the rows to predict.
    `output`: a table to write the result's rows to.
    `save`: a model directory to write, for `predict_sentiment`.
    `overwrite`: replace an existing `output` or `save`.
    `verbose`: show progress on standard error.
    The other `parameters`, such as `sentence_model`, are those of `SentimentClassifier`.
    """
    classifier = create_classifier(parameters)
    read_options = ReadOptions.from_keywords(column, encoding, separator)
    if output is not None:
        validate_table_path(output, overwrite)
    with contextlib.ExitStack() as stack:
        directory_output = stack.enter_context(create_model_output(save, overwrite, SENTIMENT)) if save else None
        labelled_table = read_labelled_table(table, read_options, label, keep_all_rows=True)
        read_summary = labelled_table.records.statistics.format_summary()
        log_progress(f"Read {read_summary}", verbose)
        texts = np.array(labelled_table.texts, object)
        has_text = np.array([bool(text.strip()) for text in texts[labelled_table.is_labelled]], bool)
        if not has_text.any():
            raise Kw2vError(
                f"No row of {labelled_table.records.table.name} has both a text and a label. Label some of each class."
            )
        labels = encode_labels(labelled_table.labels, len(labelled_table.labels), classifier.label_separator)
        unlabelled_texts = texts[~labelled_table.is_labelled].tolist()
        data = TrainingData(
            texts[labelled_table.is_labelled].tolist(), labels, labelled_table.sample_weights, unlabelled_texts
        )
        data = data.select_rows(np.flatnonzero(has_text))
        validation = classifier._fit_data(data, labelled_table.text_columns, verbose=verbose, cross_validate=True)
        predictor = classifier.predictor_
        predictions = decode_inference(predictor, predictor.infer(unlabelled_texts, classifier.threads))
        cells = np.empty(len(texts), object)
        cells[labelled_table.is_labelled] = decode_labels(labels).tolist()
        cells[~labelled_table.is_labelled] = predictions.labels
        probabilities = np.ones(len(texts))
        probabilities[~labelled_table.is_labelled] = predictions.label_probabilities
        rows = append_results(labelled_table.records.rows, {"predicted": cells.tolist(), "probability": probabilities})
        if output is not None:
            write_table(rows, output, overwrite)
        report = {"training_texts": len(data.texts), **summarize_fit(predictor, data.labels, validation)}
        if directory_output:
            with directory_output.stage_files() as staging_directory:
                classifier._write_directory(directory_output, staging_directory, report)
    summary = {
        "source": read_summary,
        "rows": len(texts),
        "predicted_rows": int(np.isfinite(predictions.label_probabilities).sum()),
        "unclassified_rows": int(np.isnan(predictions.label_probabilities).sum()),
        **report,
        "label_next": _suggest_rows(labelled_table, predictions, labels.is_multi_label),
        "output": output and str(output),
        "saved": save and str(save),
    }
    return Classification(restore_index(to_dataframe(rows), table), summary, classifier)
