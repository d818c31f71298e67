"""The forward pass of network.py's sequence network in NumPy. Sequences are time-major: (time, texts, features)."""

from collections.abc import Mapping

import numpy as np

from kw2v.arrays import Array, BoolArray, Float32Array, IntArray
from kw2v.sentiment.config import ClassifierConfig
from kw2v.sentiment.inference.tokens import TokenizedTexts, slice_by_size

type Weights = Mapping[str, Array]  # The key of a stock layer's weight is "<layer name>/<index in get_weights()>".

_TOKENS_PER_BATCH = 2048  # The activations of a batch then fit in the L2 cache.


def _apply_dense(inputs: Float32Array, weights: Weights, layer_name: str) -> Float32Array:
    return np.asarray(inputs @ weights[f"{layer_name}/0"] + weights[f"{layer_name}/1"])


def _pool_states(states: Float32Array, mask: BoolArray) -> Float32Array:
    """Concatenate each text's maximum and mean state. Masked states are zeroed in place. An empty maximum is -1."""
    lengths = mask.sum(axis=0, dtype=np.float32)[:, None]
    states[~mask] = -1
    maxima = states.max(axis=0)
    states[~mask] = 0
    return np.concatenate([maxima, states.sum(axis=0) / np.maximum(lengths, 1)], axis=1)


def _apply_convolutions(
    projections: Float32Array, indices: IntArray, weights: Weights, layer_count: int
) -> Float32Array:
    """Apply the width-3 convolutions. `projections` (3, tokens, filters) is each token times the first kernel."""
    states = projections[1].take(indices, axis=0)
    states[1:] += projections[0].take(indices[:-1], axis=0)
    states[:-1] += projections[2].take(indices[1:], axis=0)
    for number in range(1, layer_count + 1):
        if number > 1:
            states[indices == 0] = 0
            products = states.reshape(indices.size, -1) @ weights[f"convolution_{number}/0"]
            previous, states, following = products.reshape(3, *indices.shape, -1)
            states[1:] += previous[:-1]
            states[:-1] += following[1:]
        states += weights[f"convolution_{number}/1"]
        np.maximum(states, 0, out=states)
    return states


def _run_recurrent_layer(inputs: Float32Array, mask: BoolArray, weights: Weights, first_index: int = 0) -> Float32Array:
    """Return every state of an LSTM or a simple RNN. A masked step keeps the previous state."""
    kernel, recurrent_kernel, bias = (weights[f"recurrent/{first_index + offset}"] for offset in range(3))
    unit_count = len(recurrent_kernel)
    state = np.zeros((inputs.shape[1], unit_count), np.float32)
    cell = np.zeros_like(state)
    states = []
    for projection, is_token in zip(inputs @ kernel + bias, mask[..., None], strict=True):
        activations = projection + state @ recurrent_kernel
        if activations.shape[1] == unit_count:
            next_state = np.tanh(activations)
        else:
            input_gate, forget_gate, _, output_gate = np.split(0.5 + 0.5 * np.tanh(activations / 2), 4, axis=1)
            candidate = np.tanh(activations[:, 2 * unit_count : 3 * unit_count])
            cell = np.where(is_token, forget_gate * cell + input_gate * candidate, cell)
            next_state = output_gate * np.tanh(cell)
        state = np.where(is_token, next_state, state)
        states.append(state)
    return np.stack(states)


def _encode_sequences(matrix: Float32Array, indices: IntArray, weights: Weights, config: ClassifierConfig) -> Array:
    mask = indices > 0
    if config.filter_counts:
        return _pool_states(_apply_convolutions(matrix, indices, weights, len(config.filter_counts)), mask)
    inputs = matrix[indices]
    if config.architecture == "bow":
        return np.asarray(np.maximum(inputs.sum(axis=0), 0))
    states = _run_recurrent_layer(inputs, mask, weights)
    if config.architecture != "combined":
        return np.asarray(states[-1])
    backward_states = _run_recurrent_layer(inputs[::-1], mask[::-1], weights, first_index=3)[::-1]
    return _pool_states(np.concatenate([states, backward_states], axis=2), mask)


def compute_network_scores(
    tokens: TokenizedTexts, token_vectors: Float32Array, weights: Weights, config: ClassifierConfig
) -> Float32Array:
    """Return (texts, classes). `token_vectors` has the fixed vector of each of `tokens.unique_tokens`."""
    learned_indices = weights["learned/indices"][tokens.unique_ids]
    matrix = np.zeros((1 + len(token_vectors), config.dim), np.float32)  # Row 0 is the padding.
    matrix[1:] = token_vectors + weights["learned/embeddings"][learned_indices] * (learned_indices > 0)[:, None]
    if config.filter_counts:
        matrix = matrix @ weights["convolution_1/0"]
    lengths = tokens.lengths
    order = np.argsort(lengths, kind="stable")  # Batches of similar length need little padding.
    scores = np.empty((len(order), config.class_count), np.float32)
    for batch in slice_by_size(lengths[order] + 1, _TOKENS_PER_BATCH * (1 if config.filter_counts else 8)):
        features = _encode_sequences(matrix, np.ascontiguousarray(tokens.pad(order[batch]).T), weights, config)
        for number in range(1, len(config.dense_sizes) + 1):
            features = np.maximum(_apply_dense(features, weights, f"dense_{number}"), 0)
        scores[order[batch]] = _apply_dense(features, weights, "logits") @ weights["blend/0"]
    return scores
