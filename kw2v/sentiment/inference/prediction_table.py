"""Predicting input rows in batches, and appending the predictions as columns."""

import dataclasses
import warnings
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from kw2v.arrays import FloatArray
from kw2v.corpus.rows import RowBatch, RowReader
from kw2v.errors import Kw2vError
from kw2v.files.arrow_columns import to_strings
from kw2v.files.paths import InputData
from kw2v.files.reading.read_options import ReadOptions
from kw2v.files.writing.table_writer import append_results
from kw2v.parallel import READER_THREAD_COUNT
from kw2v.progress import log_progress
from kw2v.sentiment.data.labels import compute_cell_probabilities, decode_labels
from kw2v.sentiment.inference.batch_parallelism import map_batches
from kw2v.sentiment.inference.predictor import Inference, Predictor
from kw2v.settings import resolve_thread_count

_REASON_COUNT = 3
_MIN_DOMAIN_SHIFT_TOKENS = 100
_MIN_DOMAIN_SHIFT_OOV_RATE = 0.25
_DOMAIN_SHIFT_FACTOR = 2.5  # Texts of another domain have four to six times the training texts' OOV rate.
_DEFAULT_OOV_RATE = 0.1  # Assumed for format version 1, which does not store the training texts' OOV rate.


class Predictions(NamedTuple):
    """Each field has a row for each text. A text without an in-vocabulary word has None or NaN."""

    labels: list[object]
    label_probabilities: FloatArray
    class_probabilities: FloatArray


class PredictionBatch(NamedTuple):
    rows: pa.Table
    texts: list[str]
    predictions: Predictions
    reasons: list[list[str]] | None


def decode_inference(predictor: Predictor, inference: Inference) -> Predictions:
    probabilities = predictor.compute_probabilities(inference.scores)
    labels = predictor.select_labels(probabilities)
    probabilities[~inference.is_classifiable] = np.nan
    return Predictions(
        np.where(inference.is_classifiable, decode_labels(labels).astype(object), np.array(None)).tolist(),
        compute_cell_probabilities(probabilities, labels.targets, labels.is_multi_label).round(6),
        probabilities.round(6),
    )


def warn_of_domain_shift(predictor: Predictor, token_count: int, training_token_count: int) -> None:
    oov_count = token_count - training_token_count
    training_vocabulary = predictor.metadata.training_vocabulary
    training_oov_rate = 1 - training_vocabulary.token_fraction if training_vocabulary else _DEFAULT_OOV_RATE
    max_oov_rate = max(
        min(_DOMAIN_SHIFT_FACTOR * training_oov_rate, (1 + training_oov_rate) / 2), _MIN_DOMAIN_SHIFT_OOV_RATE
    )
    if token_count >= _MIN_DOMAIN_SHIFT_TOKENS and oov_count > max_oov_rate * token_count:
        warnings.warn(
            f"These texts are unlike the training texts: {oov_count / token_count:.0%} of their words are new to the "
            f"model, against {training_oov_rate:.0%} in training. The predictions are unreliable.",
            stacklevel=2,
        )


def iter_predictions(
    predictor: Predictor,
    input_data: InputData,
    read_options: ReadOptions,
    *,
    explain: bool,
    threads: int | None,
    verbose: bool,
) -> Iterator[PredictionBatch]:
    """Predict `input_data` in batches, so that memory use is bounded. A table's default column is the training one."""
    read_options = dataclasses.replace(read_options, trained_columns=predictor.metadata.text_columns)
    reader = RowReader(input_data, read_options, allow_join=False)

    def predict_batch(batch: RowBatch) -> PredictionBatch:
        texts = to_strings(batch.documents).to_pylist()
        inference = predictor.infer(texts, threads=1)
        classifiable_texts = np.where(inference.is_classifiable, np.array(texts, object), "").tolist()
        reasons = predictor.explain(classifiable_texts, _REASON_COUNT, threads) if explain else None
        token_counts.append((inference.token_counts.sum(), inference.training_token_counts.sum()))
        return PredictionBatch(batch.rows, texts, decode_inference(predictor, inference), reasons)

    token_counts: list[tuple[np.integer, np.integer]] = []
    thread_count = READER_THREAD_COUNT if threads is None else resolve_thread_count(threads)
    # Explanations and sentence models use their own thread pools, so their batches run serially.
    yield from map_batches(predict_batch, reader, 1 if explain or predictor.sentence_encoder else thread_count)
    if not token_counts:
        raise Kw2vError("There are no texts. Pass a text, or a file of texts.")
    log_progress(f"Read {reader.statistics.format_summary()}", verbose and bool(reader.statistics.format_sources()))
    warn_of_domain_shift(predictor, *np.sum(token_counts, axis=0))


def build_prediction_table(predictor: Predictor, batch: PredictionBatch) -> pa.Table:
    """Append `predicted`, each class's probability and any `reasons` to the rows of `batch`."""
    names = (f"probability_{label}" for label in predictor.classes)
    probabilities = dict(zip(names, batch.predictions.class_probabilities.T, strict=True))
    reasons = {} if batch.reasons is None else {"reasons": list(map(" ".join, batch.reasons))}
    return append_results(batch.rows, {"predicted": batch.predictions.labels, **probabilities, **reasons})
