"""`train_sentiment`: train a classifier, score it on held-out texts, and save it."""

import contextlib
import dataclasses
import time
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TYPE_CHECKING, NamedTuple, Unpack

import numpy as np

from kw2v.api.classifier import ClassifierParameters, SentimentClassifier
from kw2v.errors import Kw2vError
from kw2v.files.atomic_write import DirectoryOutput
from kw2v.files.paths import InputData, PathLike
from kw2v.files.read_options import ColumnSelector, ReadOptions
from kw2v.files.table_writer import validate_table_path, write_table
from kw2v.report.figures import save_figure
from kw2v.report.sentiment_plot import plot_sentiment
from kw2v.sentiment.data.labels import Labels
from kw2v.sentiment.data.tables import read_labelled_table
from kw2v.sentiment.settings import DEFAULT_TEST_FRACTION
from kw2v.sentiment.training.baseline import predict_with_baseline
from kw2v.sentiment.training.evaluation import compare_with_baselines, find_misclassified, split_tables, summarize_fit
from kw2v.sentiment.training.fitting import cross_validate_ngrams
from kw2v.settings import validate_fields, validate_number, validate_parameter_names
from kw2v.storage.model_directory import create_model_output
from kw2v.storage.schema import SENTIMENT, JsonObject

if TYPE_CHECKING:
    import pandas as pd

_MAX_CONCURRENT_BASELINE_TEXTS = 30_000  # With more, the baseline runs first, and training reuses its memory.
_LOSS_CURVES = {"training": "loss", "validation": "val_loss"}


class SentimentTraining(NamedTuple):
    classifier: SentimentClassifier
    summary: JsonObject  # What `kw2v sentiment train --json` prints.
    mistakes: pd.DataFrame  # The misclassified test texts, most confident first.


def create_classifier(parameters: ClassifierParameters) -> SentimentClassifier:
    validate_parameter_names(parameters, SentimentClassifier().get_params())
    classifier = SentimentClassifier(**parameters)
    validate_fields(classifier)
    return classifier


def _write_model(classifier: SentimentClassifier, output: DirectoryOutput, report: JsonObject) -> None:
    history = classifier.history_
    losses: Mapping[str, list[float]] = {name: history[key] for name, key in _LOSS_CURVES.items() if key in history}
    with output.stage_files() as staging_directory:
        classifier._write_directory(output, staging_directory, report)
        if report["test_texts"]:
            output.add_optional_file("report.png", lambda path: save_figure(plot_sentiment(report, losses), path))


def train_sentiment(
    data: InputData,
    output: PathLike | None = None,
    *,
    test: InputData = None,
    test_share: float = DEFAULT_TEST_FRACTION,
    refit: bool = True,
    label: str | int | None = None,
    weights: str | int | None = None,
    mistakes: PathLike | None = None,
    suspects: PathLike | None = None,
    overwrite: bool = False,
    verbose: bool = False,
    column: ColumnSelector | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    **parameters: Unpack[ClassifierParameters],
) -> SentimentTraining:
    """Train a classifier and score it against its baselines, as `kw2v sentiment train` does.

    `data`: texts and labels, read as `read_labelled` does with `label`, `column`, `encoding` and `separator`.
    `output`: the model directory to write, if any. It contains none of the texts.
    `test`: other texts and labels to score on. Without them, `test_share` of the data is held out; it may be 0.
    `refit`: after scoring, refit the model on the held-out rows too. A `test` file is never trained on.
    `weights`: the column of the data that weights each text.
    `mistakes`: a table to write, of the misclassified test texts, most confident first.
    `suspects`: a table to write, of the training texts that may be mislabelled, least probable label first.
    `overwrite`: replace those tables, and an existing classifier.
    `verbose`: show progress on standard error.
    The other `parameters` are those of `SentimentClassifier`.
    """
    classifier = create_classifier(parameters)
    test_share = validate_number("test_share", test_share, float, 0, 0.9)
    read_options = ReadOptions.from_keywords(column, encoding, separator)
    for path in filter(None, (mistakes, suspects)):
        validate_table_path(path, overwrite)
    if suspects and classifier.architecture != "combined":
        raise Kw2vError(f"`suspects` requires `architecture=combined`, got {classifier.architecture}.")
    if mistakes and test is None and not test_share:
        raise Kw2vError("`mistakes` requires test texts, and `test_share=0` leaves none. Use `suspects`.")
    with contextlib.ExitStack() as stack:
        directory_output = stack.enter_context(create_model_output(output, overwrite, SENTIMENT)) if output else None
        table = read_labelled_table(data, read_options, label, weights)
        test_options = dataclasses.replace(read_options, trained_columns=table.text_columns)
        test_table = None if test is None else read_labelled_table(test, test_options, label)
        split = split_tables(table, test_table, test_share, classifier.label_separator, classifier.seed)
        training = split.data.select_rows(split.training_rows)
        test_data = split.data.select_rows(split.test_rows)
        if test_data.texts:
            baseline_arguments = training.texts, training.labels, test_data.texts
            if classifier.threads == 1 or len(training.texts) > _MAX_CONCURRENT_BASELINE_TEXTS:
                baseline: Future[Labels] = Future()
                baseline.set_result(predict_with_baseline(*baseline_arguments))
            else:  # The baseline runs while TensorFlow is imported and the word vectors are trained.
                baseline = stack.enter_context(ThreadPoolExecutor(1)).submit(predict_with_baseline, *baseline_arguments)
        start_time = time.perf_counter()
        validation = classifier._fit_data(training, table.text_columns, verbose=verbose)
        statistics = [input_table.records.statistics for input_table in (table, test_table) if input_table]
        report = {
            "sources": [table_statistics.format_summary(for_storage=True) for table_statistics in statistics],
            "left_out": statistics[0].get_skipped_counts(for_storage=True),
            "copies_left_out": len(split.data.texts) - len(training.texts) - len(test_data.texts),
            "train_seconds": time.perf_counter() - start_time,
            "training_texts": len(training.texts),
            "test_texts": len(test_data.texts),
            "refitted_texts": len(table.texts) if refit and test_data.texts and not test_table else None,
            **summarize_fit(classifier.predictor_, training.labels, validation),
        }
        probabilities = classifier.predict_proba(test_data.texts)
        if test_data.texts:
            predicted = classifier.predictor_.select_labels(probabilities)
            report |= compare_with_baselines(training.labels, test_data.labels, predicted, baseline.result())
        if report["refitted_texts"]:
            classifier = classifier._refit_data(split.data, verbose)
        if directory_output:
            _write_model(classifier, directory_output, report)
    misclassified = find_misclassified(test_data.texts, test_data.labels, probabilities).reset_index(drop=True)
    if mistakes:
        write_table(misclassified, mistakes, overwrite)
    if suspects:
        probabilities = cross_validate_ngrams(classifier.predictor_, training, classifier.seed)
        suspect_texts = find_misclassified(training.texts, training.labels, probabilities)
        line_numbers = table.records.line_numbers[split.training_rows][np.array(suspect_texts.index)]
        write_table(suspect_texts.set_axis(line_numbers).rename_axis("line"), suspects, overwrite)
    summary = {
        **report,
        "sources": [table_statistics.format_summary() for table_statistics in statistics],
        "output": output and str(output),
        "architecture": classifier.architecture,
        "history": classifier.history_,
    }
    return SentimentTraining(classifier, summary, misclassified)
