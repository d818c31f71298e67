"""The CUDA backend: compiled to PTX, run with one-lane warps on the CPU, and run on a GPU if there is one.

`pytest --noconftest -m gpu tests/kernels/test_cuda.py` needs no TensorFlow.
"""

import numpy as np
import one_lane_cuda
import pytest
from block_samples import NGRAM_COUNT, SUBWORDS, VOCABULARY_SIZE, make_generator, make_matrices, train_reference

import kw2v
from kw2v.kernels import devices
from kw2v.kernels.concurrency import compute_expected_counts, compute_step_caps
from kw2v.kernels.cuda import backend as cuda_backend
from kw2v.kernels.cuda import kernels as cuda_kernels
from kw2v.kernels.cuda.backend import CudaBackend
from kw2v.kernels.regularization import Regularization
from kw2v.settings import Settings

ZIPF_COUNTS = 10**8 // np.arange(1, 100_001)


def import_cuda():
    return pytest.importorskip("numba_cuda_mlir.cuda", reason="The extra `cuda` has no build for this platform.")


@pytest.fixture(params=["one-lane", pytest.param("gpu", marks=pytest.mark.gpu)])
def cuda(request):
    if request.param == "one-lane":
        return one_lane_cuda
    if not import_cuda().is_available():
        pytest.skip("There is no NVIDIA GPU.")
    return import_cuda()


@pytest.fixture
def simulated_gpu(monkeypatch):
    monkeypatch.setattr(devices, "load_cuda", lambda: one_lane_cuda)


def make_settings(**overrides):
    return Settings.from_overrides(
        **{"window": 3, "negatives": 5, "sample": 0.05, "epochs": 5, "threads": 1, **overrides}
    )


@pytest.mark.parametrize(("cbow", "has_subwords"), [(False, False), (True, True)])
def test_kernels_compile_to_ptx_without_local_memory(cbow, has_subwords):
    cuda = import_cuda()
    from numba_cuda_mlir.types import float32, float64, int32, int64, uint32, uint64

    floats = float32[::1]
    ids = int32[::1]
    blocks = *[int32[:, ::1]] * 4, int64[::1]
    sampler = ids, uint32[::1], uint64[::1], uint64[::1]
    signatures = {
        cuda_kernels.build_generator_kernel: (*sampler, int64[::1], int64, int64, int64[:, :, ::1], *blocks),
        cuda_kernels.build_regularization_kernel: (floats, floats, floats, float32),
        cuda_kernels.build_train_kernel: (*[floats] * 4, ids, int64[::1], *blocks, int64, int64, float32, float64[::1]),
    }
    shape = cuda_kernels.KernelShape(100, 5, 28, 7, True, cbow, has_subwords)
    for build_kernel, signature in signatures.items():
        ptx, _ = cuda.compile_ptx(build_kernel(cuda_kernels.CudaCompiler(cuda, "sm_90"), shape), signature, cc=(9, 0))
        assert ".entry" in ptx
        assert ".local" not in ptx
    assert "shfl.sync.bfly" in ptx


@pytest.mark.parametrize(
    "overrides",
    [
        {"dim": 1},
        {"dim": 100},
        {"dim": 64, "negatives": 1, "shrink_window": False, "sample": 0},
        {"dim": 8, "adjacent": 0.5},
        {"dim": 5, "negatives": 40, "window": 1},
        {"dim": 37, "cbow": True},
        {"dim": 37, "subwords": True},
        {"dim": 300, "negatives": 2, "subwords": True, "cbow": True},
    ],
    ids=str,
)
def test_steps_match_a_reference_loop_over_the_cpu_generators_blocks(overrides, cuda):
    settings = make_settings(**overrides)
    initial_matrices = make_matrices(settings.dim, NGRAM_COUNT * settings.subwords)
    generator = make_generator(settings, steps_per_epoch=2)
    subwords = SUBWORDS if settings.subwords else None
    backend = CudaBackend(cuda, *initial_matrices, settings, subwords, generator, warp_count=1)
    multipliers = [np.resize([0, 0.5, 1, 2], len(matrix)) for matrix in initial_matrices]
    backend.set_learning_rate_multipliers(multipliers)
    multipliers = [values * caps for values, caps in zip(multipliers, backend.step_caps, strict=True)]
    expected_matrices = [matrix.astype(np.float64) for matrix in initial_matrices]
    assert backend.train_batch(backend.generate_batch(generator, None), 0.01) == (0, 0)
    for step in range(3):
        expected = train_reference(*expected_matrices, generator.generate_blocks(step), settings, multipliers, 0.01)
        assert backend.train_batch(backend.generate_batch(generator, step), 0.01) == pytest.approx(expected, rel=1e-4)
    for actual, expected, initial in zip(backend.get_matrices(), expected_matrices, initial_matrices, strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-4)
        assert np.abs(actual - initial).max() > 0.01


def test_many_warps_train_each_block_once(cuda):
    settings = make_settings(dim=1, sample=0.01)
    generator = make_generator(settings, [300, 2, 40, 500], steps_per_epoch=3)
    backend = CudaBackend(cuda, *make_matrices(1), settings, None, generator, warp_count=3)
    multipliers = [np.ones(VOCABULARY_SIZE)] * 2
    expected = train_reference(*make_matrices(1), generator.generate_blocks(0), settings, multipliers, 0)
    assert backend.train_batch(backend.generate_batch(generator, 0), 0) == pytest.approx(expected, rel=1e-4)


def test_regularization_matches_the_formula(cuda):
    settings = make_settings(dim=7)
    center, context = make_matrices(7)
    strengths = np.linspace(0, 3, VOCABULARY_SIZE)
    backend = CudaBackend(cuda, center, context, settings, None, make_generator(settings))
    backend.set_regularization(Regularization([center[:0], center], [strengths, strengths]))
    backend.apply_regularization(0.5)
    retention = np.exp(-0.5 * strengths)[:, None]
    expected = [center * retention, center + (context - center) * retention]
    np.testing.assert_allclose(backend.get_matrices(), expected, atol=1e-5)


def test_startup_check_accepts_correct_kernels_and_detects_lost_updates(cuda, monkeypatch):
    cuda_backend.verify_against_cpu(cuda, make_settings(dim=5), has_subwords=False)
    upload_multipliers = CudaBackend.set_learning_rate_multipliers
    monkeypatch.setattr(
        CudaBackend,
        "set_learning_rate_multipliers",
        lambda self, ones: upload_multipliers(self, [ones[0], 0 * ones[1]]),
    )
    with pytest.raises(kw2v.Kw2vError, match="differs from the CPU's"):
        cuda_backend.verify_against_cpu(cuda, make_settings(dim=5), has_subwords=False)


def test_caps_bound_the_summed_updates_of_each_row():
    settings = make_settings(sample=0)
    frequencies = ZIPF_COUNTS / ZIPF_COUNTS.sum()
    noise = ZIPF_COUNTS**0.75 / (ZIPF_COUNTS**0.75).sum()
    caps = compute_step_caps(compute_expected_counts(ZIPF_COUNTS, ZIPF_COUNTS, None, settings), 5, 513)
    for row_caps, occurrences in zip(caps, (frequencies + 5 * noise, frequencies), strict=True):
        np.testing.assert_allclose(4096 * occurrences * row_caps, np.minimum(4096 * occurrences, 8), rtol=1e-5)


@pytest.mark.parametrize(
    ("overrides", "fragment"),
    [
        ({"repeatable": True}, "repeatable"),
        ({"sequential": True}, "sequential"),
        ({"window": 500}, "window"),
        ({"dim": 10_000}, "dim"),
    ],
    ids=str,
)
def test_unsupported_settings_are_refused_on_cuda(overrides, fragment, simulated_gpu):
    with pytest.raises(kw2v.Kw2vError, match=fragment):
        devices.select_device(make_settings(device="cuda", **overrides))
    assert devices.select_device(make_settings(**overrides)) == "cpu"


def test_insufficient_gpu_memory_is_refused(simulated_gpu, monkeypatch):
    monkeypatch.setattr(one_lane_cuda, "free_bytes", 1000)
    settings = make_settings(device="cuda", dim=8)
    with pytest.raises(kw2v.Kw2vError, match="GPU memory"):
        devices.create_fused_backend(*make_matrices(8), settings, None, make_generator(settings))


def test_cuda_without_a_gpu_is_refused(monkeypatch):
    monkeypatch.setattr(import_cuda(), "is_available", lambda: False)
    with pytest.raises(kw2v.Kw2vError, match="no NVIDIA GPU"):
        devices.select_device(make_settings(device="cuda"))


def test_keras_fit_on_cuda_matches_the_cpu_and_resumes(simulated_gpu, tmp_path, monkeypatch):
    import signal

    import keras

    monkeypatch.setattr(cuda_backend, "WARPS_PER_MULTIPROCESSOR", 1)
    texts = ["rain storm winds flood", "bank rates bonds market shares"] * 4
    pretrained = kw2v.WordVectors(" ".join(texts[:2]).split(), np.random.default_rng(0).normal(size=(9, 3)))
    options = {"dim": 3, "epochs": 2, "window": 2, "min_count": 1, "threads": 1, "pretrained": pretrained}
    expected = kw2v.train(texts, device="cpu", **options)
    interrupt = keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: signal.raise_signal(signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        kw2v.train(texts, tmp_path / "model", device="cuda", callbacks=[interrupt], **options)
    result = kw2v.train(texts, tmp_path / "model", device="cuda", resume=True, **options)
    assert result.summary["device"] == "One-lane GPU"
    assert result.summary["resumed_at"] > 0.5
    assert result.summary["losses"] == pytest.approx(expected.summary["losses"], rel=1e-4)
    np.testing.assert_allclose(result.vectors.matrix, expected.vectors.matrix, atol=1e-4)
