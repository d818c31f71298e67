"""Small corpora and matrices, and a reference loop, for the backends' tests. Imports no TensorFlow."""

import numpy as np

from kw2v.kernels.generator.blocks import Blocks
from kw2v.kernels.generator.couples import CoupleGenerator
from kw2v.ragged import RaggedIndices
from kw2v.text.special_tokens import EOS_ID, FIRST_WORD_ID, SOS_ID

VOCABULARY_SIZE = 12
NGRAM_COUNT = 3
SUBWORDS = RaggedIndices.from_pairs(
    np.array([*range(VOCABULARY_SIZE), 4, 6, 6, 7, 7, 11, 11]),
    np.array([*range(VOCABULARY_SIZE), 12, 12, 13, 13, 14, 14, 14]),
    VOCABULARY_SIZE,
)


def make_matrices(dim, ngram_count=0):
    random = np.random.default_rng(0)
    row_counts = VOCABULARY_SIZE, VOCABULARY_SIZE + ngram_count
    return [random.normal(0, 1.5 / dim**0.25, (row_count, dim)).astype(np.float32) for row_count in row_counts]


def make_generator(settings, document_lengths=(9, 1, 14, 3), steps_per_epoch=1):
    random = np.random.default_rng(0)
    documents = [[SOS_ID, *random.integers(FIRST_WORD_ID, VOCABULARY_SIZE, size), EOS_ID] for size in document_lengths]
    token_ids = np.concatenate(documents)
    return CoupleGenerator(token_ids, np.bincount(token_ids, minlength=VOCABULARY_SIZE), settings, steps_per_epoch)


def make_blocks(settings):
    """Return a few blocks, in which ids repeat among the centers, among the contexts, and across the two."""
    return make_generator(settings).generate_blocks(0)


def split_blocks(blocks):
    return [Blocks(*(row[None] for row in rows)) for rows in zip(*blocks, strict=True)]


def list_positions(blocks):
    """Return each position's word and its neighbours, without those that pad a group."""
    positions = []
    for words, left_counts, right_counts, _ in zip(*(part.tolist() for part in blocks), strict=True):
        window = (len(words) - len(left_counts)) // 2
        for index, (left, right) in enumerate(zip(left_counts, right_counts, strict=True), window):
            if left or right:
                positions.append((words[index], words[index - left : index] + words[index + 1 : index + 1 + right]))
    return positions


def list_couples(block, settings):
    """Return (center, context words, label, weight) for each couple of one block, as docs/method.md defines them."""
    samples = block.negative_samples[0]
    couples = []
    for word, neighbours in list_positions(block):
        true_couples = [(word, neighbours)] if settings.cbow else [(center, [word]) for center in neighbours]
        for center, context in true_couples:
            couples.append((center, context, 1, 1))
            couples += [(sample, context, 0, settings.negatives / len(samples)) for sample in samples]
    return couples


def train_reference(center, context, blocks, settings, multipliers, learning_rate):
    """Train float64 matrices in place, with one update for each block. Return the loss and the total weight."""
    indices, offsets = SUBWORDS if settings.subwords else (np.arange(VOCABULARY_SIZE), np.arange(VOCABULARY_SIZE + 1))
    loss = total_weight = 0
    for block in split_blocks(blocks):
        initial_center, initial_context = center.copy(), context.copy()
        for center_id, words, label, weight in list_couples(block, settings):
            bags = [indices[offsets[word] : offsets[word + 1]] for word in words]
            mean = np.mean([initial_context[rows].mean(axis=0) for rows in bags], axis=0)
            score = initial_center[center_id] @ mean
            loss += weight * np.logaddexp(0, -score if label else score)
            total_weight += weight
            error = learning_rate * weight * (label - 1 / (1 + np.exp(-score)))
            center[center_id] += multipliers[0][center_id] * error * mean
            for row in np.concatenate(bags):
                context[row] += multipliers[1][row] * error * initial_center[center_id]
    return loss, total_weight
