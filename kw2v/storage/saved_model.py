"""Reads word vectors from the SavedModels that kw2v wrote, and gives TensorFlow access to their directories."""

import contextlib
import json
import re
import shutil
import uuid
from collections.abc import Iterator
from pathlib import Path

from kw2v.storage.model_directory import wrap_load_errors
from kw2v.storage.vocabulary import build_word_vectors
from kw2v.text.special_tokens import FIRST_WORD_ID
from kw2v.vectors.word_vectors import WordVectors

_COPY_BUFFER_BYTES = 2**24


def is_saved_model(path: Path) -> bool:
    return (path / "saved_model.pb").is_file()


@contextlib.contextmanager
def open_tensorflow_directory(directory: Path, is_output: bool) -> Iterator[str]:
    """Yield a path at which TensorFlow can read `directory`, or write it if `is_output` is True.

    TensorFlow treats `[1]` in a path as a glob pattern, and fails on non-ASCII paths on Windows. Such a directory is
    copied through TensorFlow's in-memory file system.
    """
    import tensorflow as tf

    if not re.search(r"[^ -~]|[][*?]", str(directory.absolute())):
        yield str(directory)
        return
    gfile = tf.io.gfile
    memory_directory = f"ram://{uuid.uuid4().hex}"
    gfile.makedirs(memory_directory)
    try:
        for path in () if is_output else filter(Path.is_file, directory.iterdir()):
            with path.open("rb") as source, gfile.GFile(f"{memory_directory}/{path.name}", "wb") as target:
                shutil.copyfileobj(source, target, _COPY_BUFFER_BYTES)
        yield memory_directory
        for parent, _, names in gfile.walk(memory_directory) if is_output else ():
            target_directory = directory / parent.removeprefix(memory_directory).strip("/\\")
            target_directory.mkdir(parents=True, exist_ok=True)
            for name in names:
                with gfile.GFile(f"{parent}/{name}", "rb") as source, (target_directory / name).open("wb") as target:
                    shutil.copyfileobj(source, target, _COPY_BUFFER_BYTES)
    finally:
        gfile.rmtree(memory_directory)


def read_saved_model(directory: Path) -> WordVectors:
    """Read the vectors from a SavedModel's variables, without running its graph."""
    import tensorflow as tf

    path = directory / "variables"
    with wrap_load_errors(path), open_tensorflow_directory(path, is_output=False) as variables_directory:
        read_tensor = tf.compat.v1.train.NewCheckpointReader(f"{variables_directory}/variables").get_tensor
        return build_word_vectors(
            json.loads(read_tensor("lexicon/.ATTRIBUTES/VARIABLE_VALUE")),
            read_tensor("table/.ATTRIBUTES/VARIABLE_VALUE")[FIRST_WORD_ID:],
            lambda: read_tensor("ngram_table/.ATTRIBUTES/VARIABLE_VALUE"),
        )
