"""The couple generator as a `tf.data.Dataset`: labelled couples for stock `fit`, or whole steps for a backend."""

import itertools
import math
from collections.abc import Callable, Sequence

import numpy as np
import tensorflow as tf

from kw2v.arrays import Float32Array, Int32Array, IntArray
from kw2v.corpus.builder import NoCouplesError
from kw2v.kernels.generator.couples import CoupleGenerator
from kw2v.settings import Settings

_MAX_COUPLES_PER_CHUNK = 2**21  # Couples are generated and shuffled one chunk at a time, which bounds memory.


def disable_autotuning(dataset: tf.data.Dataset) -> tf.data.Dataset:
    """Return `dataset` without autotuning, which does not speed up Python generators and delays an epoch's end."""
    options = tf.data.Options()
    options.autotune.enabled = False
    options.experimental_optimization.apply_default_optimizations = False
    options.experimental_optimization.inject_prefetch = False
    return dataset.with_options(options)


def build_step_dataset(
    generate_batch: Callable[[int | None], Sequence[IntArray]], step_count: int, replica_count: int
) -> tf.data.Dataset:
    """Return the dataset of `generate_batch(0)` to `generate_batch(step_count - 1)`.

    It does not prefetch, since `generate_batch` and the train step each use all threads.
    """
    empty_batch = generate_batch(None)

    def generate_padded_batch(index: int) -> list[IntArray]:
        batch = generate_batch(int(index))
        padding = -len(batch[0]) % replica_count  # A distribution strategy needs equal shards.
        return [np.pad(array, [(0, padding), (0, 0)]) if padding else array for array in batch]

    @tf.autograph.experimental.do_not_convert
    def generate_tensors(index: tf.Tensor) -> tuple[tf.Tensor, ...]:
        tensors = tf.numpy_function(generate_padded_batch, [index], [array.dtype for array in empty_batch])
        return tuple(
            tf.ensure_shape(tensor, (None, array.shape[1])) for tensor, array in zip(tensors, empty_batch, strict=True)
        )

    return disable_autotuning(tf.data.Dataset.range(step_count).map(generate_tensors))


def build_labelled_dataset(
    token_ids: Int32Array, counts: IntArray, settings: Settings, batch_size: int
) -> tf.data.Dataset:
    """Return batches of ((center, context), label). Each iteration is an epoch with new random draws."""
    max_couples_per_token = 2 * settings.window * (1 + settings.negatives)
    chunk_count = min(math.ceil(len(token_ids) * max_couples_per_token / _MAX_COUPLES_PER_CHUNK), len(token_ids))
    generator = CoupleGenerator(token_ids, counts, settings, chunk_count)
    true_couple_count = sum(map(generator.count_true_couples, range(chunk_count)))
    if true_couple_count == 0:
        raise NoCouplesError(f"`sample={settings.sample}` leaves no couples. Raise `sample`, or set it to 0.")
    batch_count = math.ceil(true_couple_count * (1 + settings.negatives) / batch_size)
    # `fit` needs the same length in every epoch. If subsampling or the window makes the number of couples random,
    # an epoch has as many batches as the first, and an epoch with too few couples takes more from the next one.
    step_limit = 2**62 if settings.sample or settings.shrink_window or settings.adjacent else chunk_count
    first_steps = itertools.count(0, chunk_count)

    def generate_chunk(step: int) -> tuple[Int32Array, Int32Array, Float32Array]:
        rng = np.random.default_rng([settings.seed, step]) if settings.shuffle else None
        return generator.generate_couples(step, rng)

    @tf.autograph.experimental.do_not_convert
    def start_epoch(_: tf.Tensor) -> tf.data.Dataset:
        first_step = tf.ensure_shape(tf.numpy_function(lambda: np.int64(next(first_steps)), [], tf.int64), [])
        return tf.data.Dataset.range(first_step, first_step + step_limit)

    @tf.autograph.experimental.do_not_convert
    def generate_tensors(step: tf.Tensor) -> tuple[tuple[tf.Tensor, tf.Tensor], tf.Tensor]:
        vectors = tf.numpy_function(generate_chunk, [step], (tf.int32, tf.int32, tf.float32))
        centers, contexts, labels = (tf.reshape(vector, [-1, 1]) for vector in vectors)
        return (centers, contexts), labels

    chunks = tf.data.Dataset.range(1).flat_map(start_epoch).map(generate_tensors, min(settings.threads, 2))
    batches = chunks.rebatch(batch_size).take(batch_count).apply(tf.data.experimental.assert_cardinality(batch_count))
    return disable_autotuning(batches)
