"""Tests the fused backends against finite differences, reference loops and the graph backend."""

import keras
import numpy as np
import pytest
from block_samples import (
    NGRAM_COUNT,
    SUBWORDS,
    VOCABULARY_SIZE,
    list_couples,
    make_blocks,
    make_generator,
    make_matrices,
    split_blocks,
    train_reference,
)
from samples import build_test_corpus, compute_topic_purity, make_topic_texts, run_python
from scipy.stats import entropy
from test_cuda import cuda  # noqa: F401

import kw2v
from kw2v.kernels.cpu.backend import CpuBackend
from kw2v.kernels.cuda.backend import CudaBackend
from kw2v.kernels.generator.blocks import Blocks
from kw2v.kernels.generator.couples import CoupleGenerator
from kw2v.kernels.regularization import Regularization
from kw2v.kernels.simd import LANES
from kw2v.settings import Settings
from kw2v.training.couple_model import build_model_from_embeddings, compile_model
from kw2v.training.graph_backend import GraphBackend
from kw2v.training.initialization import create_random_matrices

VARIANTS = [{}, {"cbow": True}, {"subwords": True}, {"subwords": True, "cbow": True}]


def make_settings(**overrides):
    return Settings.from_overrides(**{"window": 2, "negatives": 5, "sample": 0, "threads": 1, **overrides})


def make_graph_backend(matrices, settings, subwords):
    model = build_model_from_embeddings(*matrices, subwords, settings.cbow)
    return GraphBackend(compile_model(model, 0.1), settings, minibatch_size=1)


def make_multipliers(matrices):
    return [np.resize([0, 0.5, 1, 8, 2], len(matrix)) for matrix in matrices]


def make_random_blocks(block_count):
    """Return blocks for `make_settings()`, in which each position has four neighbours."""
    words, samples = np.random.default_rng(0).integers(2, VOCABULARY_SIZE, (2, block_count, 12), np.int32)
    return Blocks(words, *np.full((2, block_count, 8), 2, np.int32), samples[:, :10])


def compute_loss(center, context, couples):
    return sum(
        weight * np.logaddexp(0, (1 - 2 * label) * center[center_id] @ context[context_id])
        for center_id, (context_id,), label, weight in couples
    )


def assert_same_updates(backend, reference, initial_matrices):
    for actual, expected, initial in zip(
        backend.get_matrices(), reference.get_matrices(), initial_matrices, strict=True
    ):
        np.testing.assert_allclose(actual, expected, atol=1e-4)
        np.testing.assert_array_equal(*((np.abs(matrix - initial) > 1e-5).any(axis=1) for matrix in (actual, expected)))
        assert np.abs(actual - initial).max() > 0.01


def test_gradient_matches_finite_differences():
    settings = make_settings()
    initial_matrices = [matrix.astype(np.float64) for matrix in make_matrices(7)]
    backend = CpuBackend(*make_matrices(7), settings)
    block = split_blocks(make_blocks(settings))[1]
    couples = list_couples(block, settings)
    initial_loss = compute_loss(*initial_matrices, couples)
    assert backend.train_batch(block, 1.0).loss == pytest.approx(initial_loss, rel=1e-4)
    for matrix, updated in zip(initial_matrices, backend.get_matrices(), strict=True):
        gradient = np.zeros_like(matrix)
        for index in np.ndindex(matrix.shape):
            matrix[index] += 1e-5
            gradient[index] = (compute_loss(*initial_matrices, couples) - initial_loss) / 1e-5
            matrix[index] -= 1e-5
        np.testing.assert_allclose(matrix - updated, gradient, atol=2e-3)


@pytest.mark.parametrize("variant", VARIANTS, ids=str)
@pytest.mark.parametrize(("dim", "window", "negatives"), [(1, 1, 1), (16, 5, 7), (37, 20, 3)])
def test_cpu_backend_matches_a_reference_loop(dim, window, negatives, variant):
    settings = make_settings(window=window, negatives=negatives, **variant)
    initial_matrices = make_matrices(dim, NGRAM_COUNT * settings.subwords)
    backend = CpuBackend(*initial_matrices, settings, SUBWORDS if settings.subwords else None)
    multipliers = make_multipliers(initial_matrices)
    backend.set_learning_rate_multipliers(multipliers)
    expected_matrices = [matrix.astype(np.float64) for matrix in initial_matrices]
    expected = train_reference(*expected_matrices, make_blocks(settings), settings, multipliers, 0.003)
    assert backend.train_batch(make_blocks(settings), 0.003) == pytest.approx(expected, rel=1e-4)
    for actual, expected, initial in zip(backend.get_matrices(), expected_matrices, initial_matrices, strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-4)
        assert np.abs(actual - initial).max() > 0.01


def test_gradient_is_correct_at_the_other_vector_width():
    script = """
import numpy as np
from kernels.block_samples import make_blocks, make_matrices
from kw2v.kernels.cpu.backend import CpuBackend
from kw2v.settings import Settings
settings = Settings.from_overrides(window=2, negatives=5, sample=0, threads=1)
backend = CpuBackend(*make_matrices(37), settings)
print(backend.train_batch(make_blocks(settings), 0.05).loss, *np.ravel(backend.get_matrices()))
"""
    backend = CpuBackend(*make_matrices(37), make_settings())
    expected = [backend.train_batch(make_blocks(make_settings()), 0.05).loss, *np.ravel(backend.get_matrices())]
    output = run_python("-c", script, environment={"KW2V_LANES": str(24 - LANES)})
    np.testing.assert_allclose(np.array(output.split(), float), expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("variant", [*VARIANTS, {"sequential": True}], ids=str)
def test_cpu_backend_matches_graph_backend(variant):
    settings = make_settings(**variant)
    subwords = SUBWORDS if settings.subwords else None
    initial_matrices = make_matrices(20, NGRAM_COUNT * settings.subwords)
    cpu_backend = CpuBackend(*initial_matrices, settings, subwords)
    graph_backend = make_graph_backend(initial_matrices, settings, subwords)
    for block in split_blocks(make_blocks(settings)):
        assert cpu_backend.train_batch(block, 0.05) == pytest.approx(graph_backend.train_batch(block, 0.05), rel=1e-4)
    assert_same_updates(cpu_backend, graph_backend, initial_matrices)

    for backend in (cpu_backend, graph_backend):
        backend.set_matrices(initial_matrices)
        backend.set_learning_rate_multipliers(make_multipliers(initial_matrices))
        for block in split_blocks(make_blocks(settings)):
            backend.train_batch(block, 0.02)
    assert_same_updates(cpu_backend, graph_backend, initial_matrices)
    for matrix, initial in zip(cpu_backend.get_matrices(), initial_matrices, strict=True):
        np.testing.assert_allclose(matrix[::5], initial[::5], atol=1e-5)  # Their multiplier is zero.


@pytest.mark.parametrize("variant", VARIANTS, ids=str)
def test_cuda_backend_matches_graph_backend(variant, cuda):  # noqa: F811
    settings = make_settings(sample=0.05, **variant)
    subwords = SUBWORDS if settings.subwords else None
    initial_matrices = make_matrices(20, NGRAM_COUNT * settings.subwords)
    generator = make_generator(settings)
    cuda_backend = CudaBackend(cuda, *initial_matrices, settings, subwords, generator, warp_count=1)
    graph_backend = make_graph_backend(initial_matrices, settings, subwords)
    totals = []
    for backend in (cuda_backend, graph_backend):
        backend.set_learning_rate_multipliers(make_multipliers(initial_matrices))
        totals.append(backend.train_batch(backend.generate_batch(generator, 0), 0.01))
    assert totals[0] == pytest.approx(totals[1], rel=1e-4)
    assert_same_updates(cuda_backend, graph_backend, initial_matrices)


def test_textbook_preset_matches_a_reference_loop_over_the_same_draws():
    texts = make_topic_texts(25)
    model = kw2v.Word2Vec(dim=10, preset="textbook", epochs=3).fit(texts)
    corpus = build_test_corpus(texts, preset="textbook", dim=10, epochs=3)
    settings = corpus.settings
    w1, w2 = (matrix.astype(np.float64) for matrix in create_random_matrices(corpus.vocabulary.size, 0, settings))
    word_ids = {word: 4 + index for index, word in enumerate(corpus.vocabulary.words)}
    generator = CoupleGenerator(corpus.token_ids, corpus.counts, settings, 1)
    losses = []
    for epoch in range(3):
        fake_centers = iter(generator.generate_blocks(epoch).negative_samples[:, 0])
        losses.append(0.0)
        for document in ([2, *map(word_ids.get, text.split()), 3] for text in texts):
            for position, true_center in enumerate(document):
                contexts = document[max(position - 3, 0) : position] + document[position + 1 : position + 4]
                for center, label in ((true_center, 1), (next(fake_centers), 0)):
                    p = 1 / (1 + np.exp(-w2[contexts] @ w1[center]))
                    losses[-1] -= np.mean(np.log(p if label else 1 - p))
                    errors = (p - label) / len(contexts)
                    center_gradient = errors @ w2[contexts]
                    np.subtract.at(w2, contexts, settings.learning_rate * np.outer(errors, w1[center]))
                    w1[center] -= settings.learning_rate * center_gradient
    assert model.losses_ == pytest.approx(losses, rel=1e-4)
    for actual, expected in zip(model.model_.get_weights(), (w1, w2), strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-4)


@pytest.mark.parametrize("invalid_id", [VOCABULARY_SIZE, -1, 2**31 - 1, -(2**31)])
@pytest.mark.parametrize("field_index", range(4))
def test_id_out_of_range_is_refused_before_any_update(invalid_id, field_index):
    backend = CpuBackend(*make_matrices(8), make_settings(threads=2))
    blocks = make_blocks(make_settings())
    blocks[field_index][2, 1] = invalid_id
    with pytest.raises(kw2v.Kw2vError, match="outside the range 0 to 11"):
        backend.train_batch(blocks, 0.1)
    np.testing.assert_array_equal(backend.get_matrices()[0], make_matrices(8)[0])


def test_mismatched_shapes_and_subwords_are_refused():
    with pytest.raises(kw2v.Kw2vError, match="do not match"):
        CpuBackend(*make_matrices(8), make_settings(), SUBWORDS)
    with pytest.raises(kw2v.Kw2vError, match="Expected blocks of the shapes"):
        CpuBackend(*make_matrices(8), make_settings()).train_batch(make_blocks(make_settings(window=3)), 0.1)


@pytest.mark.parametrize("options", [{"step": "graph"}, {"optimizer": "adam"}], ids=str)
def test_graph_step_learns_topics(options):
    model = kw2v.Word2Vec(dim=16, epochs=4, negatives=5, **options).fit(make_topic_texts())
    assert model.state_.settings.step == "graph"
    assert compute_topic_purity(model.vectors_) > 0.85


def test_graph_step_runs_mirrored_on_two_devices():
    script = """
import kw2v, numpy as np, samples, tensorflow as tf
cpu = tf.config.list_physical_devices("CPU")[0]
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
with tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"]).scope():
    model = kw2v.Word2Vec(dim=16, epochs=4, negatives=5, step="graph").fit(samples.make_topic_texts())
first, second = model.model_.weights[1].value.values
print(np.array_equal(first, second), samples.compute_topic_purity(model.vectors_) > 0.85)
"""
    assert run_python("-c", script).split() == ["True", "True"]


def test_replicas_merge_by_the_agreement_of_their_updates():
    blocks = make_random_blocks(256)
    initial_context = make_matrices(20)[1]
    threaded = CpuBackend(*make_matrices(20), make_settings(threads=4, repeatable=True))
    threaded.train_batch(blocks, 1e-3)
    updates = []
    for start in range(0, 256, 64):
        backend = CpuBackend(*make_matrices(20), make_settings())
        backend.train_batch([ids[start : start + 64] for ids in blocks], 1e-3)
        updates.append((backend.get_matrices()[1] - initial_context)[2:])
    summed_update = np.sum(updates, axis=0)
    weights = np.minimum(1, np.square(updates).sum(axis=(0, 2)) / np.square(summed_update).sum(axis=1))
    merged_update = (threaded.get_matrices()[1] - initial_context)[2:]
    np.testing.assert_allclose(merged_update, weights[:, None] * summed_update, atol=1e-5)
    assert weights.max() < 0.5


@pytest.mark.parametrize("repeatable", [False, True])
def test_rounds_on_many_threads_train_each_block_once(repeatable):
    blocks = make_random_blocks(2501)
    single_threaded, threaded = (
        CpuBackend(*make_matrices(20), make_settings(threads=threads, repeatable=repeatable)) for threads in (1, 7)
    )
    loss, couple_count = threaded.train_batch(blocks, 0.0)
    assert couple_count == 2501 * 8 * 6 * 4
    assert loss == pytest.approx(single_threaded.train_batch(blocks, 0.0).loss, rel=1e-4)


def test_regularization_on_threads_matches_the_formula():
    random = np.random.default_rng(0)
    initial, priors = random.normal(size=(2, 9001, 37)).astype(np.float32)
    strengths = random.random(9001)
    backend = CpuBackend(initial, initial, make_settings(threads=3))
    backend.set_regularization(Regularization([priors[:0], priors], [strengths, strengths]))
    backend.apply_regularization(0.5)
    retention = np.exp(-0.5 * strengths)[:, None]
    expected = [initial * retention, priors + (initial - priors) * retention]
    np.testing.assert_allclose(backend.get_matrices(), expected, atol=1e-5)


@pytest.mark.parametrize("variant", VARIANTS[:3], ids=str)
@pytest.mark.parametrize("threads", [2, 32])
def test_many_threads_learn_topics(threads, variant):
    result = kw2v.train(make_topic_texts(12_000), dim=16, epochs=3, sample=0, threads=threads, **variant)
    assert compute_topic_purity(result.vectors) > 0.9


def make_repetitive_documents(kind):
    random = np.random.default_rng(0)

    def draw_items(item_count, size):
        weights = 1 / np.arange(1, item_count + 1)
        return random.choice(item_count, size, p=weights / weights.sum())

    draw_document = {
        "lists": lambda: np.repeat(draw_items(300, 3), random.integers(1, 25, 3)),
        "alternating": lambda: np.tile(draw_items(300, 2), 15),
        "baskets": lambda: draw_items(50, random.integers(1, 8)),
        "20 words": lambda: draw_items(10, 30),
    }[kind]
    return [[f"{'ab'[index % 2]}{item}" for item in draw_document()] for index in range(600)]


@pytest.mark.parametrize("kind", ["lists", "alternating", "baskets", "20 words"])
@pytest.mark.parametrize("options", [{}, {"window": 20, "sample": 0}, {"cbow": True, "sample": 0}], ids=str)
def test_repeated_words_train_stably(kind, options):
    model = kw2v.Word2Vec(epochs=3, **options).fit(make_repetitive_documents(kind))
    constant_loss = entropy([1, model.state_.settings.negatives])  # Of always predicting the share of true couples.
    assert model.losses_[-1] < constant_loss
    assert np.linalg.norm(model.state_.context, axis=1).max() < 30


def test_keras_cross_entropy_of_the_fitted_model_equals_the_fused_loss():
    couples = kw2v.make_couple_dataset(make_topic_texts(40), window=2, negatives=3, min_count=1)
    model = kw2v.build_couple_model(len(couples.vocabulary), dim=8, seed=1)
    kw2v.fit_couple_model(model, couples, epochs=20)
    token_ids = np.concatenate(list(couples.sequences))
    blocks = CoupleGenerator(token_ids, np.bincount(token_ids), couples.settings, 1).generate_blocks(0)
    fused_loss, couple_count = CpuBackend(*model.get_weights(), couples.settings).train_batch(blocks, 0.0)
    labelled = [couple for block in split_blocks(blocks) for couple in list_couples(block, couples.settings)]
    centers, contexts, labels, weights = map(np.array, zip(*labelled, strict=True))
    loss_function = keras.losses.BinaryCrossentropy(reduction="sum")
    keras_loss = loss_function(labels[:, None], model([centers[:, None], contexts]), weights)
    assert float(keras_loss) == pytest.approx(fused_loss, rel=1e-4)
    assert fused_loss / couple_count < entropy([1, 3])


def test_truncated_kernel_cache_is_recompiled(tmp_path):
    script = "from kw2v.kernels.generator.negative_sampling import *; print(len(build_alias_table(np.ones(2) / 2)))"
    environment = {"NUMBA_CACHE_DIR": str(tmp_path)}
    run_python("-c", script, environment=environment)
    (index_path,) = tmp_path.rglob("*.nbi")
    index_path.write_bytes(b"")
    assert run_python("-c", script, environment=environment).strip() == "2"
    assert index_path.stat().st_size > 0
