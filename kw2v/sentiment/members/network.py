"""Training the sequence network with Keras."""

import dataclasses
import math
from collections.abc import Sequence

import keras
import numpy as np
import tensorflow as tf

from kw2v.arrays import Array, BoolArray, Float32Array, IntArray
from kw2v.layers.keras_scope import isolate_keras
from kw2v.layers.recurrent import compile_classifier, fit_with_early_stopping
from kw2v.progress import log_progress
from kw2v.sentiment.data.training_data import TrainingData
from kw2v.sentiment.inference.numpy_network import compute_network_scores
from kw2v.sentiment.inference.predictor import Predictor
from kw2v.sentiment.inference.tokens import TokenizedTexts, tokenize_with_ids
from kw2v.sentiment.network import build_sequence_network, name_variables
from kw2v.sentiment.settings import SentimentSettings
from kw2v.text.special_tokens import FIRST_WORD_ID, PAD_ID
from kw2v.training.tf_data import disable_autotuning

# These were chosen by validation inside the training texts of the data sets in docs/benchmarks.md.
_BATCH_SIZE = 64
_LEARNING_RATE = 3e-3
_EMBEDDING_LEARNING_RATE = 0.07
# "combined" trains for a fixed step count, which is lower with fine-tuning because it then overfits sooner.
_FROZEN_STEP_COUNT = 1000
_FINE_TUNING_STEP_COUNT = 550
_MIN_EPOCHS = 2
# The other architectures use `EarlyStopping`, with a `patience` of at least this many epochs and steps.
_MIN_PATIENCE_EPOCHS = 2
_MIN_PATIENCE_STEPS = 150
_BATCHES_PER_SORT = 50  # Texts are sorted by length within this many batches, so batches vary between epochs.


def _create_optimizer() -> keras.optimizers.MultiOptimizer:
    """Return Adam and, for the learned embeddings, Adagrad, whose update is sparse."""
    # A near-zero initial accumulator makes a rare word's first update equal to the full learning rate.
    adagrad = keras.optimizers.Adagrad(
        _EMBEDDING_LEARNING_RATE, initial_accumulator_value=1e-8, epsilon=1e-12, name="adagrad"
    )
    adam = keras.optimizers.Adam(_LEARNING_RATE, global_clipnorm=1.0, name="adam")
    return keras.optimizers.MultiOptimizer(keras.optimizers.OptimizerMap(adam, {".*/table": adagrad}))


def _create_cosine_decay(optimizer: keras.optimizers.MultiOptimizer, step_count: int) -> keras.callbacks.Callback:
    """Decay the rates by a factor at each step. A `CosineDecay` schedule would stop other callbacks setting them."""
    cosines = 1 + np.cos(np.pi * np.arange(step_count) / step_count)
    factors = iter([1, *(cosines[1:] / cosines[:-1])])

    def decay_rates(batch: int, logs: object = None) -> None:
        factor = next(factors, 1)
        for inner_optimizer in optimizer.optimizers:
            inner_optimizer.learning_rate = factor * inner_optimizer.learning_rate.numpy()

    return keras.callbacks.LambdaCallback(on_train_batch_begin=decay_rates)


def _create_dataset(
    tokens: TokenizedTexts, data: TrainingData, rows: IntArray, batch_size: int, seed: int
) -> tf.data.Dataset:
    """Group `rows` into batches of similar length. They are reshuffled in each epoch.

    Unlike `bucket_by_sequence_length`, this is vectorized and has the cardinality that the learning rate decay needs.
    """
    lengths = tokens.lengths
    generator = np.random.default_rng(seed)
    targets = data.labels.targets if data.labels.is_multi_label else data.labels.class_ids[:, None]
    batches: list[IntArray] = []

    def draw_batches() -> list[IntArray]:
        order = generator.permutation(rows)
        sort_groups = np.arange(len(rows)) // (batch_size * _BATCHES_PER_SORT)
        order = order[np.lexsort((lengths[order], sort_groups))]
        return [order[start : start + batch_size] for start in generator.permutation(range(0, len(rows), batch_size))]

    def gather_batch(step: int) -> tuple[Array, ...]:
        if step == 0:
            batches[:] = draw_batches()
        batch = batches[step]
        return tokens.pad(batch), targets[batch].astype(np.int32), data.sample_weights[batch].astype(np.float32)

    @tf.autograph.experimental.do_not_convert
    def load_batch(step: tf.Tensor) -> tuple[tf.Tensor, ...]:
        tensors = tf.numpy_function(gather_batch, [step], (tf.int32, tf.int32, tf.float32))
        return tuple(map(tf.ensure_shape, tensors, [(None, None), (None, targets.shape[1]), (None,)], strict=True))

    # `from_generator` would change the C allocator's settings for the whole process.
    return disable_autotuning(tf.data.Dataset.range(math.ceil(len(rows) / batch_size)).map(load_batch).prefetch(2))


def _build_training_model(network: keras.Model, tokens: TokenizedTexts, token_vectors: Float32Array) -> keras.Model:
    """Return a model that applies a frozen `Embedding` of `token_vectors`, then `network`, to `tokens.pad` output."""
    indices = keras.Input((None,), dtype="int32", name="token_indices")
    matrix = np.pad(token_vectors, ((1, 0), (0, 0)))
    embedding = keras.layers.Embedding(*matrix.shape, embeddings_initializer="zeros", trainable=False)
    token_ids = keras.ops.take(np.append(PAD_ID, tokens.unique_ids).astype(np.int32), indices)
    model = keras.Model(indices, network([embedding(indices), token_ids]))
    embedding.set_weights([matrix])
    return model


def _log_epoch(epoch: int, logs: dict[str, float]) -> None:
    log_progress(f"Epoch {epoch + 1}: loss {logs['loss']:.3f}, validation loss {logs['val_loss']:.3f}")


def fit_network(
    predictor: Predictor,
    data: TrainingData,
    is_validation: BoolArray,
    oov_mask: BoolArray,
    fine_tune: bool,
    settings: SentimentSettings,
    callbacks: Sequence[keras.callbacks.Callback],
    verbose: bool,
) -> Float32Array:
    """Train the network and store it in `predictor`. Return scores for the `is_validation` rows, and zeros elsewhere.

    `oov_mask` marks the training words that have no source vector. They are learned even without `fine_tune`.
    """
    metadata = predictor.metadata
    learned_words = np.flatnonzero(oov_mask | fine_tune)
    config = metadata.config = dataclasses.replace(metadata.config, learned_row_count=len(learned_words))
    vocabulary = predictor.vectors.vocabulary
    tokens = tokenize_with_ids(vocabulary, data.texts).truncate(config.max_tokens)
    token_vectors = predictor.embed_tokens(tokens)
    is_combined = config.architecture == "combined"
    batch_size = int(np.clip(len(data.texts) // 8, 1, _BATCH_SIZE if is_combined else _BATCH_SIZE // 2))
    # Without validation texts, early stopping monitors the training texts.
    validation_rows = np.flatnonzero(is_validation if is_validation.any() else ~is_validation)
    with isolate_keras(settings.seed):
        network = build_sequence_network(config)
        learned_embedding = network.get_layer("learned")
        indices = np.zeros(config.vocabulary_size, np.int64)
        indices[FIRST_WORD_ID + learned_words] = 1 + np.arange(len(learned_words))
        learned_embedding.indices.assign(indices)
        initial_rows = np.random.default_rng(settings.seed).uniform(-0.05, 0.05, learned_embedding.embeddings.shape)
        learned_embedding.embeddings.assign(initial_rows * np.append(False, oov_mask[learned_words])[:, None])
        training_batches = _create_dataset(tokens, data, np.flatnonzero(~is_validation), batch_size, settings.seed)
        validation_batches = _create_dataset(tokens, data, validation_rows, 4 * _BATCH_SIZE, settings.seed)
        steps_per_epoch = len(training_batches)
        epochs = settings.epochs
        optimizer = patience = None
        if is_combined:
            step_count = _FINE_TUNING_STEP_COUNT if fine_tune else _FROZEN_STEP_COUNT
            epochs = min(epochs, max(_MIN_EPOCHS, round(step_count / steps_per_epoch)))
            optimizer = _create_optimizer()
            callbacks = [*callbacks, _create_cosine_decay(optimizer, epochs * steps_per_epoch)]
        else:
            patience = max(_MIN_PATIENCE_EPOCHS, _MIN_PATIENCE_STEPS // steps_per_epoch)
        model = _build_training_model(network, tokens, token_vectors)
        compile_classifier(
            model, config.class_count, _LEARNING_RATE, is_multi_label=config.is_multi_label, optimizer=optimizer
        )
        if verbose:
            callbacks = [*callbacks, keras.callbacks.LambdaCallback(on_epoch_end=_log_epoch)]
        metadata.history = fit_with_early_stopping(
            model, training_batches, validation_batches, epochs, patience, callbacks
        )
    # A binary network has one logit, for the second class: the softmax of (0, z) is the sigmoid of z.
    logits_to_classes = np.eye(config.class_count, dtype=np.float32)[-network.output_shape[1] :]
    predictor.weights |= {name: variable.numpy() for name, variable in name_variables(network.layers).items()}
    predictor.weights["blend/0"] = logits_to_classes
    scores = np.zeros(data.labels.targets.shape, np.float32)
    tokens = tokenize_with_ids(vocabulary, data.select_rows(validation_rows).texts).truncate(config.max_tokens)
    scores[validation_rows] = compute_network_scores(tokens, predictor.embed_tokens(tokens), predictor.weights, config)
    return scores
