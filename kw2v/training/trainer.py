"""One word2vec run, from a corpus's token ids to trained matrices."""

import contextlib
import dataclasses
import threading
import time
import zlib
from collections.abc import Callable, Sequence
from typing import cast

import numpy as np

from kw2v.arrays import Array, Float32Array, Int64Array, IntArray, allocate_aligned
from kw2v.corpus.builder import Corpus
from kw2v.errors import Kw2vError
from kw2v.kernels import devices
from kw2v.kernels.backend import Backend
from kw2v.kernels.concurrency import compute_expected_counts
from kw2v.kernels.couples import CoupleGenerator
from kw2v.pretrained.alignment import PretrainedAlignment
from kw2v.ragged import RaggedIndices
from kw2v.settings import Settings
from kw2v.storage.model_directory import wrap_load_errors
from kw2v.storage.word2vec_state import TrainingStatistics, Word2VecState
from kw2v.text.special_tokens import FIRST_WORD_ID
from kw2v.text.subwords import build_subword_indices, select_shared_ngrams
from kw2v.training import initialization
from kw2v.training.auto_settings import choose_steps_per_epoch, resolve_auto_settings
from kw2v.training.checkpoint import Checkpoint, CheckpointMetadata, Snapshot, get_resume_settings
from kw2v.training.distributed.cluster import Cluster
from kw2v.training.interrupts import TrainingInterrupt, defer_interrupts
from kw2v.training.keras_types import Callbacks, KerasModel, OptimizerLike
from kw2v.training.row_schedule import RowSchedule
from kw2v.training.state import TrainingState

_DIVERGED_LOSS = 3.0  # The limit on the mean loss per couple. A constant prediction of 0.5 gives 0.69.
# A larger corpus, or a cluster, waits for TensorFlow's import, so that the reported throughput excludes it.
_MAX_OVERLAPPED_TOKENS_PER_THREAD = 2_500_000


def _copy_aligned(matrix: Float32Array) -> Float32Array:
    """Return a contiguous copy that a TensorFlow variable can wrap."""
    aligned = allocate_aligned(len(matrix), matrix.shape[1], np.float32)
    aligned[:] = matrix
    return aligned


class Trainer:
    """Trains on `corpus`, starting from `base_model`, from the pretrained `alignment`, or from random matrices.

    With the fused step, TensorFlow is not needed until `model.fit` starts.
    """

    backend: Backend

    def __init__(
        self,
        corpus: Corpus,
        base_model: Word2VecState | None = None,
        alignment: PretrainedAlignment | None = None,
        optimizer: OptimizerLike | None = None,
        checkpoint: Checkpoint | None = None,
        cluster: Cluster | None = None,
    ) -> None:
        self._base_model = base_model
        self._alignment = alignment
        self._optimizer = optimizer
        self._checkpoint = checkpoint
        self._cluster = cluster
        self._statistics = cast(TrainingStatistics, {**corpus.statistics, "train_seconds": 0.0})
        self._vocabulary = alignment.vocabulary if alignment else corpus.vocabulary
        self.settings = settings = self._resolve_settings(corpus)
        self.model: KerasModel | None = None  # Set only for the graph step.

        ngrams = (
            select_shared_ngrams(corpus.vocabulary.words, self._vocabulary.tokenizer_config)
            if settings.subwords
            else []
        )
        self._ngrams = list(dict.fromkeys(base_model.ngrams + ngrams)) if base_model else ngrams
        initialization.validate_matrix_size(self._vocabulary.size, len(self._ngrams), settings)
        self._subwords = None
        if self._ngrams:
            self._subwords = build_subword_indices(
                self._vocabulary.words, self._ngrams, self._vocabulary.tokenizer_config
            )

        corpus_counts = self._pad_to_vocabulary(corpus.counts)
        initial_state = self._create_initial_state(corpus_counts)
        self._counts = corpus_counts + initial_state.counts
        self._document_counts = self._pad_to_vocabulary(corpus.document_counts)
        if base_model:
            base_counts = base_model.counts if base_model.document_counts is None else base_model.document_counts
            self._document_counts = np.minimum(self._document_counts + self._pad_to_vocabulary(base_counts), 2)
        self._schedule = RowSchedule.from_counts(initial_state, corpus_counts, self._subwords, settings)
        self._is_warming_up: bool | None = None

        prior_signature = base_model.counts if base_model else alignment.in_vocabulary if alignment else np.zeros(0)
        self._fingerprint = zlib.crc32(prior_signature.tobytes(), corpus.fingerprint)
        self._resume_settings = {**get_resume_settings(settings), "optimizer": self._describe_optimizer()}
        if snapshot := self._read_snapshot():
            self.state = snapshot.metadata.training_state
        else:
            tokens_per_step = (
                devices.CUDA_TOKENS_PER_STEP if (settings.step, settings.device) == ("fused", "cuda") else None
            )
            worker_count = cluster.size if cluster else 1
            steps_per_epoch = choose_steps_per_epoch(int(corpus_counts.sum()), settings, worker_count, tokens_per_step)
            self.state = TrainingState(steps_per_epoch, settings.epochs)
        self._statistics["resumed_at"] = self.state.completed_fraction

        self._generator = CoupleGenerator(
            corpus.token_ids, self._counts, settings, self.state.steps_per_epoch, cluster.rank if cluster else 0
        )
        # The backend allocates the only copy of the matrices, which is then filled in place.
        center, context = (
            np.broadcast_to(np.float32(0), (len(counts), settings.dim)) for counts in initial_state.prior_counts
        )
        if settings.step == "fused":
            self.backend = devices.create_fused_backend(center, context, settings, self._subwords, self._generator)
        else:
            self.backend = self._create_graph_backend(center, context, snapshot.optimizer_values if snapshot else [])
        matrices = snapshot.matrices if snapshot else self.backend.get_matrices()
        if not snapshot:
            initial_state.fill_matrices(matrices, settings.seed)
        self.backend.set_matrices(matrices)
        self.backend.set_regularization(self._schedule.regularization)
        self._merger = None
        if cluster:
            from kw2v.training.distributed.merging import Merger

            expected_counts = compute_expected_counts(self._counts, self._counts, self._subwords, settings)
            self._merger = Merger(cluster, self.backend, expected_counts, self.state)

    def _pad_to_vocabulary(self, values: Array) -> Array:
        return np.pad(values, (0, self._vocabulary.size - len(values)))

    def _resolve_settings(self, corpus: Corpus) -> Settings:
        word_counts = corpus.counts[FIRST_WORD_ID:]
        token_count = int(word_counts.sum())
        base_token_count = int(self._base_model.counts[FIRST_WORD_ID:].sum()) if self._base_model else 0
        settings = resolve_auto_settings(
            corpus.settings,
            token_count + base_token_count,
            float(word_counts.max() / token_count),
            bool(self._alignment),
        )
        if self._optimizer:  # A custom optimizer has its own learning rate schedule.
            settings = dataclasses.replace(settings, step="graph", decay=False, balance=False)
        if self._cluster:
            settings = dataclasses.replace(settings, device="cpu")
        if settings.step == "graph":
            from kw2v.training.graph_backend import select_graph_device

            return dataclasses.replace(settings, device=select_graph_device(settings.device))
        return dataclasses.replace(settings, step="fused", device=devices.select_device(settings))

    def _create_initial_state(self, corpus_counts: Int64Array) -> initialization.InitialState:
        sizes = self._vocabulary.size, len(self._ngrams)
        if self._base_model:
            if "pretrained" in self._base_model.statistics:
                self._statistics["pretrained"] = self._base_model.statistics["pretrained"]
            return initialization.initialize_from_model(self._base_model, *sizes, self.settings)
        if self._alignment:
            self._statistics["pretrained"] = self._alignment.metadata
            return initialization.initialize_from_pretrained(
                self._alignment, corpus_counts, self._subwords, len(self._ngrams), self.settings
            )
        return initialization.initialize_randomly(*sizes, self.settings)

    def _describe_optimizer(self) -> str | None:
        if not self._optimizer:
            return None
        import keras

        optimizer = keras.optimizers.get(self._optimizer)
        return f"{type(optimizer).__name__}({optimizer.get_config()['learning_rate']})"

    def _read_snapshot(self) -> Snapshot | None:
        """Return the checkpoint to resume from. In a cluster only the chief has one, and broadcasts it."""

        def read_checkpoint() -> bytes:
            return self._checkpoint.read(self._resume_settings, self._fingerprint) if self._checkpoint else b""

        cluster = self._cluster
        content = cluster.gather(cluster.propagate_errors(read_checkpoint))[0] if cluster else read_checkpoint()
        with wrap_load_errors(self._checkpoint.path) if self._checkpoint else contextlib.nullcontext():
            return Snapshot.from_bytes(content) if content else None

    def _build_model(self, center: Float32Array, context: Float32Array, subwords: RaggedIndices | None) -> KerasModel:
        from kw2v.training.couple_model import build_model_from_embeddings, compile_model

        model = build_model_from_embeddings(center, context, subwords, self.settings.cbow)
        return compile_model(model, self.settings.learning_rate, self._optimizer)

    def _create_graph_backend(
        self, center: Float32Array, context: Float32Array, optimizer_values: Sequence[Array]
    ) -> Backend:
        from kw2v.layers.keras_scope import isolate_keras
        from kw2v.training.graph_backend import GraphBackend, choose_minibatch, create_variable_scope

        minibatch_size, step_caps = choose_minibatch(self._counts, self._subwords, self.settings, bool(self._optimizer))
        for multipliers, caps in zip(self._schedule.learning_rate_multipliers, step_caps, strict=False):
            multipliers *= caps
        with isolate_keras(), create_variable_scope(self.settings.device):
            self.model = self._build_model(center, context, self._subwords)
            if optimizer_values:
                self.model.optimizer.set_weights(optimizer_values)
            return GraphBackend(self.model, self.settings, minibatch_size)

    def generate_batch(self, step: int | None) -> Sequence[IntArray]:
        return self.backend.generate_batch(self._generator, step)

    def get_learning_rate_factor(self) -> float:
        return 1 - self.state.completed_fraction if self.settings.decay else 1.0

    def train_step(self, batch: Sequence[IntArray], learning_rate: float) -> None:
        """Train on the next step's `batch`, then regularize, merge and save a checkpoint where those are due.

        `learning_rate` is the optimizer's current rate, before the linear decay.
        """
        state = self.state
        if (is_warming_up := self._schedule.is_warming_up(state.completed_fraction)) != self._is_warming_up:
            self._is_warming_up = is_warming_up
            self.backend.set_learning_rate_multipliers(self._schedule.get_multipliers(is_warming_up))
        state.record_step(*self.backend.train_batch(batch, learning_rate * self.get_learning_rate_factor()))

        if fraction := self._schedule.get_regularization_fraction(state.step, state.step_count):
            if not self._optimizer:  # A callback may have changed the learning rate.
                fraction *= learning_rate / self.settings.learning_rate
            if self._merger:
                self._schedule.regularization.apply(self._merger.get_merged_matrices(), fraction)
            self.backend.apply_regularization(fraction)

        loss, couple_count = state.epoch_totals[-1]
        flags = [
            not loss <= _DIVERGED_LOSS * couple_count,  # Also true for NaN.
            self._interrupt_event.is_set(),
            bool(self._checkpoint and self._checkpoint.is_due()),
        ]
        has_diverged, is_interrupted, is_checkpoint_due = (
            self._merger.merge_after_step(flags) if self._merger else flags
        )
        if has_diverged:
            raise self._discard_diverged_run()
        self._on_step(state, state.compute_losses(self.settings)[-1])
        if state.step < state.step_count and (is_interrupted or is_checkpoint_due):
            self.save_checkpoint(self._get_finite_matrices())
            if is_interrupted:
                raise TrainingInterrupt

    def _discard_diverged_run(self) -> Kw2vError:
        """Remove the checkpoint, which would diverge again, and return the error to raise."""
        if self._checkpoint:
            self._checkpoint.remove()
        return Kw2vError(
            f"The loss diverged in epoch {len(self.state.epoch_totals)}. "
            f"Use a `learning_rate` well below {self.settings.learning_rate:g}."
        )

    def _get_finite_matrices(self) -> list[Float32Array]:
        matrices = self.backend.get_matrices()
        if not all(np.isfinite(matrix.sum()) for matrix in matrices):
            raise self._discard_diverged_run()
        return matrices

    def save_checkpoint(self, matrices: list[Float32Array]) -> None:
        if self._checkpoint:
            variables = self.model.optimizer.variables if self.model and self._optimizer else []
            metadata = CheckpointMetadata(self.state, self._resume_settings, self._fingerprint)
            self._checkpoint.save(Snapshot(metadata, matrices, [variable.numpy() for variable in variables]))

    def _fit_model(self, callbacks: Callbacks) -> None:
        from kw2v.layers.keras_scope import isolate_keras
        from kw2v.training.fit_loop import create_host_scope, fit_model

        with isolate_keras():
            if (model := self.model) is None:
                # Only callbacks read the weights during a fused run. Otherwise, placeholder weights save memory.
                center, context = (
                    self.backend.get_matrices() if callbacks else np.zeros((2, 1, self.settings.dim), "f4")
                )
                with create_host_scope(self.settings.device):
                    model = self._build_model(center, context, self._subwords if callbacks else None)
            fit_model(model, self, callbacks)

    def train(
        self,
        callbacks: Callbacks = (),
        on_step: Callable[[TrainingState, float], None] = lambda state, loss: None,
        import_thread: threading.Thread | None = None,
        use_keras: bool = True,
    ) -> Word2VecState:
        """Run the remaining steps. `on_step` gets the state and the current epoch's loss.

        While `import_thread` imports TensorFlow, the steps of a small corpus run in a plain loop. `model.fit`
        then continues as after a resume, with bit-identical results. Without `use_keras`, that loop runs all steps.
        """
        self._on_step = on_step
        state, settings = self.state, self.settings
        self.backend.train_batch(self.generate_batch(None), 0.0)  # Compiles the step before the timer starts.
        is_large = self._statistics["tokens"] > _MAX_OVERLAPPED_TOKENS_PER_THREAD * settings.threads
        if import_thread and (is_large or self._cluster) and settings.device == "cpu":
            import_thread.join()
        if self._checkpoint:
            self._checkpoint.reset_timer()
        start_time = time.perf_counter()
        with defer_interrupts(bool(self._checkpoint or self._merger)) as self._interrupt_event:
            while state.step < state.step_count and (not use_keras or (import_thread and import_thread.is_alive())):
                # Round `learning_rate` to float32, as the Keras optimizer does.
                self.train_step(self.generate_batch(state.step), float(np.float32(settings.learning_rate)))
            if state.step < state.step_count:
                self._fit_model(callbacks)
        self._statistics["train_seconds"] = time.perf_counter() - start_time
        if self._cluster:
            self._statistics["workers"] = self._cluster.size
            self._statistics["merged_bytes"] = self._cluster.summed_byte_count
        word2vec_state = self.get_word2vec_state()
        # Without these references, each backend matrix is freed as soon as it has been copied.
        del self.backend, self._generator, self._merger, self._schedule
        word2vec_state.center = _copy_aligned(word2vec_state.center)
        word2vec_state.context = _copy_aligned(word2vec_state.context)
        return word2vec_state

    def get_word2vec_state(self) -> Word2VecState:
        """Return the model as trained so far. On the CPU its matrices are views of the backend's."""
        center, context = self._get_finite_matrices()
        return Word2VecState(
            self.settings,
            self._vocabulary,
            self._ngrams,
            self._counts,
            center,
            context,
            self.state.compute_losses(self.settings),
            self._statistics,
            self._document_counts.astype(np.uint8),
        )
