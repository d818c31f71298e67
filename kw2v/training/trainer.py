"""The train step of a word2vec run: a backend's update, the regularization, and the merge with other workers."""

import math
from collections.abc import Sequence

from kw2v.arrays import FloatArray, IntArray
from kw2v.errors import Kw2vError
from kw2v.kernels import devices
from kw2v.kernels.backend import Backend
from kw2v.kernels.concurrency import compute_expected_counts
from kw2v.kernels.generator.couples import CoupleGenerator
from kw2v.settings import Settings
from kw2v.training.auto_settings import choose_steps_per_epoch
from kw2v.training.couple_dataset import CoupleDataset
from kw2v.training.distributed.merging import Merger
from kw2v.training.keras_types import KerasModel
from kw2v.training.row_schedule import RowSchedule
from kw2v.training.state import TrainingState

_DIVERGED_LOSS = 3.0  # The limit on the mean loss per couple. A constant prediction of 0.5 gives 0.69.


class DivergedError(Kw2vError):
    """The loss or the weights are no longer usable."""

    def __init__(self, epoch: int, learning_rate: float) -> None:
        super().__init__(f"The loss diverged in epoch {epoch}. Use a `learning_rate` well below {learning_rate:g}.")


def create_training_state(couples: CoupleDataset, settings: Settings) -> TrainingState:
    """Return the state before the first step."""
    tokens_per_step = devices.CUDA_TOKENS_PER_STEP if (settings.step, settings.device) == ("fused", "cuda") else None
    worker_count = couples.cluster.size if couples.cluster else 1
    steps_per_epoch = choose_steps_per_epoch(int(couples.corpus_counts.sum()), settings, worker_count, tokens_per_step)
    return TrainingState(steps_per_epoch, settings.epochs)


class Trainer:
    """Generates and trains the steps of `couples`, starting from `state` and `matrices`. `settings` are resolved.

    The fused step trains a copy of `matrices` and needs no TensorFlow. The graph step trains the compiled `model`.
    """

    backend: Backend

    def __init__(
        self,
        couples: CoupleDataset,
        settings: Settings,
        state: TrainingState,
        matrices: Sequence[FloatArray],
        model: KerasModel | None = None,
        has_custom_optimizer: bool = False,
    ) -> None:
        self.settings = settings
        self.state = state
        # A callback sets one of `requests`. It appears in `granted_requests` after a step, on all workers at once.
        self.requests = {"checkpoint": False, "interrupt": False, "stop": False}
        self.granted_requests = dict(self.requests)
        self._has_custom_optimizer = has_custom_optimizer
        self._is_warming_up: bool | None = None
        cluster, counts, subwords = couples.cluster, couples.counts, couples.subwords
        self._schedule = RowSchedule.from_counts(couples.initial_state, couples.corpus_counts, subwords, settings)
        self._generator = CoupleGenerator(
            couples.corpus.token_ids, counts, settings, state.steps_per_epoch, cluster.rank if cluster else 0
        )
        if settings.step == "fused":
            self.backend = devices.create_fused_backend(matrices[0], matrices[1], settings, subwords, self._generator)
        else:
            from kw2v.training.graph_backend import GraphBackend, choose_minibatch

            minibatch_size, step_caps = choose_minibatch(counts, subwords, settings, has_custom_optimizer)
            for multipliers, caps in zip(self._schedule.learning_rate_multipliers, step_caps, strict=False):
                multipliers *= caps
            self.backend = GraphBackend(model, settings, minibatch_size)
        self.backend.set_regularization(self._schedule.regularization)
        self.backend.train_batch(self.generate_batch(None), 0.0)  # An empty batch compiles the step.
        self._merger = cluster and Merger(
            cluster, self.backend, compute_expected_counts(counts, counts, subwords, settings), state
        )

    def close(self) -> None:
        """Free the backend's matrices now. Keras's callbacks would keep them in a reference cycle."""
        del self.backend, self._merger, self._schedule

    def generate_batch(self, step: int | None) -> Sequence[IntArray]:
        return self.backend.generate_batch(self._generator, step)

    def get_learning_rate_factor(self) -> float:
        return 1 - self.state.completed_fraction if self.settings.decay else 1.0

    def train_step(self, batch: Sequence[IntArray], learning_rate: float) -> None:
        """Train on the next step's `batch`, then regularize and merge where those are due.

        `learning_rate` is the optimizer's current rate, before the linear decay.
        """
        state = self.state
        if (is_warming_up := self._schedule.is_warming_up(state.completed_fraction)) != self._is_warming_up:
            self._is_warming_up = is_warming_up
            self.backend.set_learning_rate_multipliers(self._schedule.get_multipliers(is_warming_up))
        state.record_step(*self.backend.train_batch(batch, learning_rate * self.get_learning_rate_factor()))

        if fraction := self._schedule.get_regularization_fraction(state.step, state.step_count):
            if not self._has_custom_optimizer:  # A callback may have changed the learning rate.
                fraction *= learning_rate / self.settings.learning_rate
            if self._merger:
                self._schedule.regularization.apply(self._merger.get_merged_matrices(), fraction)
            self.backend.apply_regularization(fraction)

        loss, couple_count = state.epoch_totals[-1]
        flags = [not loss <= _DIVERGED_LOSS * couple_count, *self.requests.values()]  # NaN also counts as diverged.
        has_diverged, *granted_flags = self._merger.merge_after_step(flags) if self._merger else flags
        self.granted_requests = dict(zip(self.requests, granted_flags, strict=True))
        if has_diverged:
            raise DivergedError(len(state.epoch_totals), self.settings.learning_rate)

    def validate_finite(self, matrices: Sequence[FloatArray]) -> None:
        """Raise `DivergedError` if the last step, whose loss preceded its update, left `matrices` with NaN or inf."""
        if not all(math.isfinite(matrix.sum()) for matrix in matrices):
            raise DivergedError(len(self.state.epoch_totals), self.settings.learning_rate)
