"""The reference backend: the couple model's forward pass, Keras's cross-entropy and automatic differentiation."""

import contextlib
import math
from collections.abc import Callable, Sequence

import keras
import numpy as np
import tensorflow as tf

from kw2v.arrays import Float32Array, FloatArray, IntArray
from kw2v.errors import Kw2vError
from kw2v.kernels.backend import StepTotals
from kw2v.kernels.concurrency import choose_concurrent_block_count, compute_expected_counts, compute_step_caps
from kw2v.kernels.couples import CoupleGenerator
from kw2v.kernels.negative_sampling import compute_noise_distribution
from kw2v.kernels.regularization import Regularization
from kw2v.ragged import RaggedIndices
from kw2v.settings import Settings
from kw2v.text.special_tokens import PAD_ID
from kw2v.training.couple_model import get_embedding_variables

_MAX_MINIBATCH_SIZES = {"cpu": 1024, "cuda": 4096}  # On a CPU, a larger one does not fit the cache and is slower.
_MAX_UNCAPPED_MINIBATCH_SIZE = 256
_MAX_ID_REPEATS = 4  # The expected occurrences of the most frequent id in a minibatch without caps.
_BLOCKS_PER_CALL = 2**15
_MIN_BUCKETED_MINIBATCH_SIZE = 512  # A smaller minibatch implies a corpus too small to amortize recompiling.


def select_graph_device(requested_device: str) -> str:
    """Resolve the setting `device` for the graph step, which reaches a GPU through TensorFlow."""
    has_gpu = bool(tf.config.get_visible_devices("GPU"))
    if requested_device == "cuda" and not has_gpu:
        raise Kw2vError("With `step=graph`, `device=cuda` needs a GPU that TensorFlow can use, and it finds none.")
    return "cuda" if has_gpu and requested_device != "cpu" else "cpu"


def create_variable_scope(device: str) -> contextlib.AbstractContextManager[object]:
    """Return the scope for the model's variables: the caller's strategy, else the CPU, else all visible GPUs."""
    if tf.distribute.has_strategy():
        return contextlib.nullcontext()
    if device == "cuda" and len(tf.config.get_visible_devices("GPU")) > 1:
        return tf.distribute.MirroredStrategy().scope()
    return tf.device("GPU" if device == "cuda" else "CPU")


def choose_minibatch(
    counts: IntArray, subwords: RaggedIndices | None, settings: Settings, has_optimizer: bool
) -> tuple[int, list[Float32Array]]:
    """Return the blocks per update, and any per-row step caps that keep updates of that size stable."""
    if settings.sequential:
        return 1, []
    if has_optimizer:  # Scaling a gradient does not bound the step of an adaptive optimizer.
        top_probability = compute_noise_distribution(counts).max()
        return int(np.clip(_MAX_ID_REPEATS / top_probability, 1, _MAX_UNCAPPED_MINIBATCH_SIZE)), []
    expected_counts = compute_expected_counts(counts, counts, subwords, settings)
    minibatch_size = choose_concurrent_block_count(expected_counts, _MAX_MINIBATCH_SIZES[settings.device])
    return minibatch_size, compute_step_caps(expected_counts, settings.negatives, minibatch_size)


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
        # With `shrink_window`, about half of the context slots are padding. Blocks with few contexts are therefore
        # trained in minibatches of their own, at a smaller width.
        self._narrow_width = None
        if settings.shrink_window and settings.window > 2 and minibatch_size >= _MIN_BUCKETED_MINIBATCH_SIZE:
            self._narrow_width = 2 * math.ceil(settings.window / 2)
        with self._strategy.scope():
            self._multipliers = [tf.Variable(tf.ones(matrix.shape[0]), trainable=False) for matrix in self._variables]
        # XLA updates the variables in place. It compiles neither ragged subword rows nor a strategy's reductions.
        use_xla = replica_count == 1 and not settings.subwords
        self._model = keras.models.clone_model(model, clone_function=_replace_dot_layer) if use_xla else model
        self._compiled_train = tf.function(self._train_minibatches, jit_compile=use_xla, autograph=False)
        self._compiled_regularize = tf.function(self._regularize, jit_compile=replica_count == 1, autograph=False)

    def _apply_gradients(
        self, centers: tf.Tensor, contexts: tf.Tensor, labels: tf.Tensor, loss_factor: tf.Tensor
    ) -> tf.Tensor:
        """Apply one optimizer update for all couples of B blocks. Returns their summed loss."""
        context_mask = tf.cast(tf.not_equal(contexts, PAD_ID), "float32")[:, None, :]  # (B, 1, K)
        if self._settings.cbow:
            context_mask = tf.reduce_max(context_mask, axis=2, keepdims=True)
        mask = weights = context_mask * tf.ones_like(labels)  # (B, N, K)
        if self._settings.sequential:
            weights = tf.math.divide_no_nan(mask, tf.reduce_sum(mask, 2, keepdims=True))
        with tf.GradientTape() as tape:
            probabilities = self._model([centers, contexts], training=True)
            targets = tf.reshape(labels * tf.ones_like(mask), tf.shape(probabilities))
            losses = tf.reshape(keras.ops.binary_crossentropy(targets, probabilities), tf.shape(mask))
            loss = tf.reduce_sum(losses * weights)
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

    def _train_replica(self, centers: tf.Tensor, contexts: tf.Tensor, loss_factor: tf.Tensor) -> tf.Tensor:
        replica_id = tf.distribute.get_replica_context().replica_id_in_sync_group
        center_count = centers.shape[2]
        labels = tf.one_hot(0, center_count)[None, :, None]  # Column 0 is the true center.
        update_size = 1 if self._settings.sequential else center_count
        return tf.add_n(
            [
                self._apply_gradients(
                    centers[replica_id, :, start : start + update_size],
                    contexts[replica_id],
                    labels[:, start : start + update_size],
                    loss_factor,
                )
                for start in range(0, center_count, update_size)
            ]
        )

    def _train_minibatches(
        self, centers: tf.Tensor, contexts: tf.Tensor, minibatch_count: tf.Tensor, loss_factor: tf.Tensor
    ) -> tf.Tensor:
        def train_minibatch(index: tf.Tensor, loss: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            replica_losses = self._strategy.run(self._train_replica, (centers[index], contexts[index], loss_factor))
            return index + 1, loss + self._strategy.reduce("SUM", replica_losses, axis=None)

        return tf.while_loop(lambda index, _: index < minibatch_count, train_minibatch, (0, 0.0))[1]

    def generate_batch(self, generator: CoupleGenerator, step: int | None) -> tuple[IntArray, ...]:
        return generator.generate_blocks(step)

    def _train_blocks(self, blocks: Sequence[IntArray], loss_factor: Float32Array) -> float:
        loss = 0.0
        capacity = math.prod(self._call_shape)
        for start in range(0, max(len(blocks[0]), 1), capacity):
            # A constant shape lets XLA compile once. Padding blocks have no couples.
            chunks = [ids[start : start + capacity] for ids in blocks]
            padded = [np.pad(ids, [(0, capacity - len(ids)), (0, 0)]).reshape(*self._call_shape, -1) for ids in chunks]
            minibatch_count = np.array(math.ceil(len(chunks[0]) * self._call_shape[0] / capacity), np.int32)
            loss += float(self._compiled_train(*padded, minibatch_count, loss_factor))
        return loss

    def train_batch(self, batch: Sequence[IntArray], learning_rate: float) -> StepTotals:
        # The optimizer applies its own learning rate, so the loss is scaled by the ratio.
        optimizer_learning_rate = float(self._optimizer.learning_rate.numpy())
        loss_factor = np.array(learning_rate / optimizer_learning_rate if optimizer_learning_rate else 1, np.float32)
        centers, contexts = batch
        buckets = [batch]
        if self._narrow_width:
            is_wide = contexts[:, self._narrow_width] != PAD_ID
            narrow_blocks = centers[~is_wide], contexts[~is_wide, : self._narrow_width]
            buckets = [narrow_blocks, (centers[is_wide], contexts[is_wide])]
        # With CBOW, a block's contexts form one couple with each center.
        context_count = np.count_nonzero(contexts[:, 0] if self._settings.cbow else contexts)
        loss = sum(self._train_blocks(blocks, loss_factor) for blocks in buckets)
        return StepTotals(loss, int(context_count) * centers.shape[1])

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
