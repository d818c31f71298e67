"""The reference backend: the couple model's forward pass, Keras's cross-entropy and automatic differentiation."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import keras
import numpy as np
import tensorflow as tf

from kw2v.arrays import Float32Array, FloatArray, IntArray
from kw2v.kernels.backend import StepTotals
from kw2v.kernels.concurrency import choose_concurrent_block_count, compute_expected_counts, compute_step_caps
from kw2v.kernels.generator.blocks import GROUP_SIZE, Blocks
from kw2v.kernels.generator.couples import CoupleGenerator
from kw2v.kernels.generator.negative_sampling import compute_noise_distribution
from kw2v.kernels.regularization import Regularization
from kw2v.ragged import RaggedIndices
from kw2v.settings import Settings
from kw2v.text.special_tokens import PAD_ID
from kw2v.training.couple_model import compute_straight_through_mean, get_embedding_variables
from kw2v.vectors.couple_weights import EMBEDDING_LAYER_NAMES

_MAX_MINIBATCH_POSITIONS = {"cpu": 1024, "cuda": 4096}  # On a CPU, more do not fit the cache and are slower.
_MAX_UNCAPPED_MINIBATCH_POSITIONS = 256
_MAX_ID_REPEATS = 4  # The expected occurrences of the most frequent id in a minibatch without caps.
_BLOCKS_PER_CALL = 2**14


def choose_minibatch(
    counts: IntArray, subwords: RaggedIndices | None, settings: Settings, has_optimizer: bool
) -> tuple[int, list[Float32Array]]:
    """Return the blocks per update, and any per-row step caps that keep updates of that size stable."""
    if settings.sequential:
        return 1, []
    if has_optimizer:  # Scaling a gradient does not bound the step of an adaptive optimizer.
        top_probability = compute_noise_distribution(counts).max()
        position_count = np.clip(_MAX_ID_REPEATS / top_probability, GROUP_SIZE, _MAX_UNCAPPED_MINIBATCH_POSITIONS)
        return int(position_count) // GROUP_SIZE, []
    expected_counts = compute_expected_counts(counts, counts, subwords, settings)
    max_block_count = _MAX_MINIBATCH_POSITIONS[settings.device] // GROUP_SIZE
    minibatch_size = choose_concurrent_block_count(expected_counts, max_block_count)
    return minibatch_size, compute_step_caps(expected_counts, settings.negatives, minibatch_size)


class _Pairs(NamedTuple):
    """Blocks as two lists of ids, with a weight for each pair."""

    centers: tf.Tensor  # (B, N)
    contexts: tf.Tensor  # (B, K)
    weights: tf.Tensor  # (B, N, K or the number of means), and negative for a fake couple
    bags: tf.Tensor | None = None  # (B, group_size, K): for CBOW's groups, 1 where a context is in a position's mean


def _expand_blocks(blocks: Blocks, settings: Settings) -> _Pairs:
    words, left_counts, right_counts, samples = blocks
    group_size, sample_count = left_counts.shape[1], samples.shape[1]
    group = words[:, settings.window : -settings.window]
    distances = np.arange(words.shape[1])[:, None] - settings.window - np.arange(group_size)
    is_neighbour = (-left_counts[:, None] <= distances) & (distances <= right_counts[:, None]) & (distances != 0)
    neighbours = tf.cast(is_neighbour, "float32")  # (B, words, group_size)
    sample_weights = tf.fill([sample_count, 1], -settings.negatives / sample_count)
    counts = tf.reduce_sum(neighbours, 1, keepdims=True)
    if not (settings.cbow or settings.sequential):
        return _Pairs(tf.concat([words, samples], 1), group, tf.concat([neighbours, sample_weights * counts], 1))

    centers = tf.concat([group, samples], 1)
    center_weights = tf.concat([tf.eye(group_size), tf.tile(sample_weights, [1, group_size])], 0)
    bags = tf.transpose(neighbours, [0, 2, 1])
    if not settings.sequential:
        return _Pairs(centers, words, center_weights * tf.minimum(counts, 1), bags)
    mean_weights = tf.minimum(counts, 1) if settings.cbow else tf.math.divide_no_nan(bags, counts)
    return _Pairs(centers, tf.where(is_neighbour[:, :, 0], words, PAD_ID), center_weights * mean_weights)


@tf.custom_gradient
def _compute_scores(centers: tf.Tensor, contexts: tf.Tensor) -> tuple[tf.Tensor, Callable[[tf.Tensor], object]]:
    """Equal to `Dot(axes=2)`: (B, N, D) and (B, K, D) give (B, N, K)."""

    def compute_gradients(upstream: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        # XLA's CPU backend is 8 times slower on a batched product with a transposed left operand. It folds
        # `tf.transpose` into the product, but not a gather.
        positions = np.arange(upstream.shape[1] * upstream.shape[2]).reshape(upstream.shape[1:])
        transposed = tf.gather(tf.reshape(upstream, [-1, positions.size]), positions.T, axis=1)
        return tf.matmul(upstream, contexts), tf.matmul(transposed, centers)

    return tf.matmul(centers, contexts, transpose_b=True), compute_gradients


def _replace_dot_layer(layer: keras.Layer) -> keras.Layer:
    is_dot = isinstance(layer, keras.layers.Dot)
    return keras.layers.Lambda(lambda inputs: _compute_scores(*inputs), (None, None)) if is_dot else layer


class GraphBackend:
    """Trains the variables of the compiled `model`, with one optimizer update per `minibatch_size` blocks."""

    def __init__(self, model: keras.Model, settings: Settings, minibatch_size: int) -> None:
        self._optimizer = model.optimizer
        self._settings = settings
        self._variables = get_embedding_variables(model)
        self._strategy = model.distribute_strategy
        replica_count = self._strategy.num_replicas_in_sync
        self._call_shape = _BLOCKS_PER_CALL // minibatch_size, replica_count, math.ceil(minibatch_size / replica_count)
        with self._strategy.scope():
            self._multipliers = [tf.Variable(tf.ones(matrix.shape[0]), trainable=False) for matrix in self._variables]
        # XLA updates the variables in place. It compiles neither ragged subword rows nor a strategy's reductions.
        use_xla = replica_count == 1 and not settings.subwords
        self._model = keras.models.clone_model(model, clone_function=_replace_dot_layer) if use_xla else model
        self._compiled_train = tf.function(self._train_minibatches, jit_compile=use_xla, autograph=False)
        self._compiled_regularize = tf.function(self._regularize, jit_compile=replica_count == 1, autograph=False)

    def _predict_pairs(self, pairs: _Pairs) -> tf.Tensor:
        if pairs.bags is None:
            return self._model([pairs.centers, pairs.contexts], training=True)
        # The model takes one mean of a row's contexts, whereas a group has one for each position.
        center_layer, context_layer = map(self._model.get_layer, EMBEDDING_LAYER_NAMES)
        totals = tf.matmul(pairs.bags, context_layer(pairs.contexts))
        means = compute_straight_through_mean(totals, tf.reduce_sum(pairs.bags, 2, keepdims=True))
        return keras.activations.sigmoid(_compute_scores(center_layer(pairs.centers), means))

    def _apply_gradients(self, pairs: _Pairs, loss_factor: tf.Tensor) -> tf.Tensor:
        """Apply one optimizer update for all `pairs`, and return their weighted loss."""
        with tf.GradientTape() as tape:
            probabilities = self._predict_pairs(pairs)
            weights = tf.reshape(pairs.weights, tf.shape(probabilities))
            losses = keras.ops.binary_crossentropy(tf.cast(weights > 0, "float32"), probabilities)
            loss = tf.reduce_sum(losses * tf.abs(weights))
            scaled_loss = loss * loss_factor
        gradients = tape.gradient(scaled_loss, [variable.value for variable in self._variables])
        scaled_gradients = [
            tf.IndexedSlices(
                rows.values * tf.gather(multipliers, rows.indices)[:, None], rows.indices, rows.dense_shape
            )
            for rows, multipliers in zip(gradients, self._multipliers, strict=True)
        ]
        self._optimizer.apply(scaled_gradients, self._variables)
        return loss

    def _train_replica(self, minibatch: list[tf.Tensor], loss_factor: tf.Tensor) -> tf.Tensor:
        replica_id = tf.distribute.get_replica_context().replica_id_in_sync_group
        pairs = _expand_blocks(Blocks(*(part[replica_id] for part in minibatch)), self._settings)
        update_count = pairs.centers.shape[1] if self._settings.sequential else 1
        splits = zip(tf.split(pairs.centers, update_count, 1), tf.split(pairs.weights, update_count, 1), strict=True)
        updates = [pairs._replace(centers=centers, weights=weights) for centers, weights in splits]
        return tf.add_n([self._apply_gradients(update, loss_factor) for update in updates])

    def _train_minibatches(
        self, blocks: list[tf.Tensor], minibatch_count: tf.Tensor, loss_factor: tf.Tensor
    ) -> tf.Tensor:
        def train_minibatch(index: tf.Tensor, loss: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            replica_losses = self._strategy.run(self._train_replica, ([part[index] for part in blocks], loss_factor))
            return index + 1, loss + self._strategy.reduce("SUM", replica_losses, axis=None)

        return tf.while_loop(lambda index, _: index < minibatch_count, train_minibatch, (0, 0.0))[1]

    def generate_batch(self, generator: CoupleGenerator, step: int | None) -> tuple[IntArray, ...]:
        return generator.generate_blocks(step)

    def train_batch(self, batch: Sequence[IntArray], learning_rate: float) -> StepTotals:
        # The optimizer applies its own learning rate, so the loss is scaled by the ratio.
        optimizer_learning_rate = float(self._optimizer.learning_rate.numpy())
        loss_factor = np.array(learning_rate / optimizer_learning_rate if optimizer_learning_rate else 1, np.float32)
        loss = 0.0
        capacity = math.prod(self._call_shape)
        for start in range(0, max(len(batch[0]), 1), capacity):
            # A constant shape lets XLA compile once. Padding blocks have no couples.
            chunks = [part[start : start + capacity] for part in batch]
            padded = [
                np.pad(part, [(0, capacity - len(part)), (0, 0)]).reshape(*self._call_shape, -1) for part in chunks
            ]
            minibatch_count = np.array(math.ceil(len(chunks[0]) * self._call_shape[0] / capacity), np.int32)
            loss += float(self._compiled_train(padded, minibatch_count, loss_factor))
        _, left_counts, right_counts, _ = batch
        neighbour_counts = left_counts + right_counts
        true_count = np.count_nonzero(neighbour_counts) if self._settings.cbow else neighbour_counts.sum()
        return StepTotals(loss, int(true_count) * (1 + self._settings.negatives))

    def set_learning_rate_multipliers(self, multipliers: Sequence[FloatArray]) -> None:
        for variable, values in zip(self._multipliers, multipliers, strict=True):
            variable.assign(np.asarray(values, np.float32))

    def set_regularization(self, regularization: Regularization) -> None:
        self._priors = [tf.constant(prior if len(prior) else 0.0) for prior in regularization.priors]
        self._strengths = [tf.constant(values[:, None], "float32") for values in regularization.strengths]

    def _regularize(self, priors: list[tf.Tensor], strengths: list[tf.Tensor], fraction: tf.Tensor) -> None:
        for variable, prior, row_strengths in zip(self._variables, priors, strengths, strict=True):
            variable.assign(prior + (variable.value - prior) * tf.exp(-fraction * row_strengths))

    def apply_regularization(self, fraction: float) -> None:
        self._compiled_regularize(self._priors, self._strengths, tf.constant(fraction, "float32"))

    def get_matrices(self) -> list[Float32Array]:
        return [variable.numpy() for variable in self._variables]

    def set_matrices(self, matrices: Sequence[Float32Array]) -> None:
        for variable, matrix in zip(self._variables, matrices, strict=True):
            variable.assign(matrix)
