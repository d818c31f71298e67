"""Isolating kw2v's Keras calls, so that they neither depend on nor change the process's global state."""

import contextlib
import logging
import random
from collections.abc import Iterator

import keras

from kw2v.errors import Kw2vError

_SUPPRESSED_LOG_MESSAGES = (
    "Assets written to",  # Names the temporary staging directory.
    "triggered tf.function retracing",  # Counts the first calls of separate models as retraces of one function.
)


def require_tensorflow() -> None:
    if (backend := keras.backend.backend()) != "tensorflow":
        raise Kw2vError(f"kw2v requires Keras on TensorFlow, not on {backend}. Set KERAS_BACKEND=tensorflow.")


@contextlib.contextmanager
def isolate_keras(seed: int = 0) -> Iterator[None]:
    """Build float32 layers that are seeded by `seed`. Logging, `random` and the Keras config are restored on exit."""
    require_tensorflow()

    def should_log(record: logging.LogRecord) -> bool:
        return not any(message in str(record.msg) for message in _SUPPRESSED_LOG_MESSAGES)

    with contextlib.ExitStack() as stack:
        for logger in map(logging.getLogger, ("tensorflow", "absl")):
            logger.addFilter(should_log)
            stack.callback(logger.removeFilter, should_log)
        if not logging.root.handlers:  # absl permanently adds a handler to a root logger that has none.
            logging.root.addHandler(placeholder := logging.lastResort or logging.NullHandler())
            stack.callback(logging.root.removeHandler, placeholder)
        stack.callback(random.setstate, random.getstate())  # Keras draws each layer's default seed from `random`.
        random.seed(seed)
        stack.callback(keras.config.set_dtype_policy, keras.config.dtype_policy())
        stack.callback(keras.config.set_floatx, keras.config.floatx())
        keras.config.set_floatx("float32")
        keras.config.set_dtype_policy("float32")
        yield
