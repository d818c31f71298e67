"""`train_sentiment`, and the workflow that it shares with `classify_texts`: split, train, score, refit and save."""

import contextlib
import dataclasses
import functools
import time
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, Unpack

import numpy as np
import pandas as pd

from kw2v.api.classifier import SentimentClassifier, TrainingKeywords
from kw2v.errors import Kw2vError
from kw2v.files.paths import InputData, PathLike
from kw2v.files.reading.read_options import ReadKeywords, ReadOptions
from kw2v.files.writing.atomic_write import DirectoryOutput, validate_outputs
from kw2v.files.writing.table_writer import validate_table_path, write_table
from kw2v.sentiment.data.tables import LabelledTable, read_labelled_table
from kw2v.sentiment.settings import DEFAULT_TEST_FRACTION
from kw2v.sentiment.training.baseline import predict_with_baseline
from kw2v.sentiment.training.evaluation import (
    Split,
    compare_with_baselines,
    find_misclassified,
    split_tables,
    summarize_fit,
)
from kw2v.sentiment.training.fitting import cross_validate_ngrams
from kw2v.settings import validate_fields, validate_number, validate_parameter_names
from kw2v.storage.model_directory import create_model_output
from kw2v.storage.schema import SENTIMENT, JsonObject

_MAX_CONCURRENT_BASELINE_TEXTS = 30_000  # With more, the baseline runs first, and training reuses its memory.


class SentimentTraining(NamedTuple):
    """The result of `train_sentiment`.

    Attributes:
        classifier: The fitted `SentimentClassifier`.
        summary: What `kw2v sentiment train --json` prints.
        mistakes: The misclassified test texts, most confident first.
    """

    classifier: SentimentClassifier
    summary: JsonObject
    mistakes: pd.DataFrame


def parse_keywords(keywords: TrainingKeywords) -> tuple[SentimentClassifier, ReadOptions]:
    """Validate `keywords`, and divide them between a new classifier and the options that read its table."""
    parameters: JsonObject = dict(keywords)
    validate_parameter_names(parameters, TrainingKeywords.__optional_keys__)
    read_keywords = {name: parameters.pop(name) for name in ReadKeywords.__optional_keys__ & keywords.keys()}
    classifier = SentimentClassifier(**parameters)
    validate_fields(classifier)
    return classifier, ReadOptions.from_keywords(**read_keywords)


def open_model_output(
    path: PathLike | None, overwrite: bool
) -> contextlib.AbstractContextManager[DirectoryOutput | None]:
    return create_model_output(path, overwrite, SENTIMENT) if path else contextlib.nullcontext()


def _write_model(classifier: SentimentClassifier, output: DirectoryOutput, report: JsonObject) -> None:
    with output.stage_files() as staging_directory:
        classifier._write_directory(output, staging_directory, report)
        if report["test_texts"]:
            from kw2v.report.figures import save_figure
            from kw2v.report.sentiment_plot import plot_sentiment

            output.add_optional_file(
                "report.png", lambda path: save_figure(plot_sentiment(report, classifier.history_), path)
            )


def train_on_split(
    classifier: SentimentClassifier,
    tables: list[LabelledTable],
    split: Split,
    output: DirectoryOutput | None,
    *,
    refit: bool,
    verbose: bool,
) -> SentimentTraining:
    """Fit `classifier` on the training rows of `split`, which was made from `tables`, score it, and save it."""
    training, test = map(split.data.select_rows, (split.training_rows, split.test_rows))
    get_baseline = functools.cache(lambda: predict_with_baseline(training.texts, training.labels, test.texts))
    with ThreadPoolExecutor(1) as executor:
        if test.texts and (classifier.threads == 1 or len(training.texts) > _MAX_CONCURRENT_BASELINE_TEXTS):
            get_baseline()
        elif test.texts:  # The baseline runs while TensorFlow is imported and the word vectors are trained.
            executor.submit(get_baseline)
        start_time = time.perf_counter()
        validation = classifier._fit_data(training, verbose=verbose, cross_validate=not test.texts)
    statistics = [table.records.statistics for table in tables]
    report = {
        "sources": [table_statistics.format_summary(for_storage=True) for table_statistics in statistics],
        "left_out": statistics[0].get_skipped_counts(for_storage=True),
        "copies_left_out": len(split.data.texts) - len(training.texts) - len(test.texts),
        "train_seconds": time.perf_counter() - start_time,
        "test_texts": len(test.texts),
        "distinct_test_texts": len(np.unique(test.group_ids)),
        "refitted_texts": len(split.data.texts) if refit and test.texts else None,
        **summarize_fit(classifier.predictor_, training, validation),
    }
    probabilities = classifier.predict_proba(test.texts)
    mistakes = find_misclassified(classifier.predictor_, test, probabilities).reset_index(drop=True)
    if test.texts:
        predicted = classifier.predictor_.select_labels(probabilities)
        report |= compare_with_baselines(training.labels, test, predicted, get_baseline())
    if report["refitted_texts"]:
        classifier._refit_data(split.data, verbose)
    if output:
        _write_model(classifier, output, report)
    sources = [table_statistics.format_summary() for table_statistics in statistics]
    summary = report | {"sources": sources, "architecture": classifier.architecture, "history": classifier.history_}
    return SentimentTraining(classifier, summary, mistakes)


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
    **keywords: Unpack[TrainingKeywords],
) -> SentimentTraining:
    """Train a classifier and score it against its baselines, as `kw2v sentiment train` does.

    Args:
        data: Texts and labels, as for `read_labelled`.
        output: The model directory to write, if any. It contains none of the texts.
        test: Other texts and labels to score on. They are never trained on, nor are their near-copies in `data`.
        test_share: Without `test`, the fraction of `data` to score on. It may be 0.
        refit: Whether to refit the model on the held-out rows too, after scoring.
        label: The column of labels, if it is ambiguous.
        weights: The column of `data` that weights each text.
        mistakes: A table to write, of the misclassified test texts, most confident first.
        suspects: A table to write, of the training texts that may be mislabelled, least probable label first.
        overwrite: Whether to replace those tables, and an existing classifier.
        verbose: Whether to show progress on standard error.
        **keywords: `column`, `encoding`, `separator` and `header`, and the parameters of `SentimentClassifier`.

    Returns:
        The `classifier`, the `summary` of its scores, and its `mistakes`.

    Raises:
        Kw2vError: If an argument or a label is invalid, or an output is an input or may not be replaced.
    """
    classifier, read_options = parse_keywords(keywords)
    test_share = validate_number("test_share", test_share, float, 0, 0.9)
    validate_outputs(map(validate_table_path, filter(None, (mistakes, suspects))), [data, test], overwrite)
    if suspects and classifier.architecture != "combined":
        raise Kw2vError(f"`suspects` requires `architecture=combined`, got {classifier.architecture}.")
    if mistakes and test is None and not test_share:
        raise Kw2vError("`mistakes` requires test texts, and `test_share=0` leaves none. Use `suspects`.")
    with open_model_output(output, overwrite) as directory_output:
        table = read_labelled_table(data, read_options, label, weights)
        test_options = dataclasses.replace(read_options, trained_columns=table.text_columns)
        test_table = None if test is None else read_labelled_table(test, test_options, label)
        split = split_tables(table, test_table, test_share, classifier.label_separator, classifier.seed)
        tables = [table, test_table] if test_table else [table]
        result = train_on_split(
            classifier, tables, split, directory_output, refit=refit and not test_table, verbose=verbose
        )
    if mistakes:
        write_table(result.mistakes, mistakes, overwrite)
    if suspects:
        training = split.data.select_rows(split.training_rows)
        probabilities = cross_validate_ngrams(classifier.predictor_, training, classifier.seed)
        suspect_texts = find_misclassified(classifier.predictor_, training, probabilities)
        line_numbers = table.records.line_numbers[split.training_rows][np.array(suspect_texts.index)]
        write_table(suspect_texts.set_axis(line_numbers).rename_axis("line"), suspects, overwrite)
    return result._replace(summary=result.summary | {"output": output and str(output)})
