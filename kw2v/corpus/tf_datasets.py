"""Reading the documents of a `tf.data.Dataset`, through its methods alone, so that TensorFlow is not imported."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from kw2v.arrays import Array
from kw2v.errors import Kw2vError
from kw2v.files.cell_types import format_cell, is_free_text

type TfDataset = Any

_INFINITE_CARDINALITY = -1
_READ_BATCH_SIZE = 4096
_SAMPLE_SIZE = 100


def is_tf_dataset(input_data: object) -> bool:
    return hasattr(type(input_data), "element_spec")


def _iter_text_tensors(dataset: TfDataset) -> Iterator[Any]:
    """Yield the elements of `dataset` or, for tuples and dicts such as (text, label), their only string component."""
    spec = dataset.element_spec
    if not isinstance(spec, tuple | dict):
        return iter(dataset.batch(_READ_BATCH_SIZE) if spec.shape.rank == 0 else dataset)
    components = spec.items() if isinstance(spec, dict) else enumerate(spec)
    keys = [key for key, component in components if getattr(component, "dtype", None) == "string"]
    if len(keys) != 1:
        raise Kw2vError(f"Expected a dataset with one string component, got {len(keys)}. Select the text with .map().")
    return (element[keys[0]] for element in dataset)


def _iter_vectors(values: object) -> Iterator[Array]:
    """Yield the innermost vectors of a dense or ragged array. A scalar gives a vector of one value."""
    array = values if isinstance(values, np.ndarray) else np.array([values], object)
    if array.size and isinstance(array[0], np.ndarray):
        for row in array:
            yield from _iter_vectors(row)
    else:
        yield array


def iter_dataset_documents(dataset: TfDataset) -> Iterator[object]:
    """Yield the texts or token lists of `dataset`, which may be batched. It is iterated once."""
    if dataset.cardinality() == _INFINITE_CARDINALITY:
        raise Kw2vError("Expected a finite dataset, got an infinite one. Remove .repeat(), or add .take().")
    tensors = _iter_text_tensors(dataset)
    vectors = (vector for tensor in tensors for vector in _iter_vectors(tensor.numpy()))
    head = list(itertools.islice(vectors, _SAMPLE_SIZE))
    # A vector of strings is either a batch of texts or the tokens of one document.
    sample = [format_cell(value) for vector in head for value in vector[:_SAMPLE_SIZE]]
    are_texts = (
        getattr(getattr(dataset.element_spec, "shape", None), "rank", None) == 0
        or all(len(vector) == 1 for vector in head)
        or is_free_text(sample)
        or 2 * sum(" " in value for value in sample) > len(sample)
    )
    for vector in itertools.chain(head, vectors):
        yield from vector if are_texts else [vector]
