"""The position and loss history of a run."""

from dataclasses import dataclass, field

from kw2v.settings import Settings


@dataclass
class TrainingState:
    """With the matrices and the optimizer's variables, this is all that resuming needs."""

    steps_per_epoch: int
    epochs: int
    step: int = 0  # The number of completed steps.
    epoch_totals: list[list[float]] = field(default_factory=list)  # [summed loss, couple count] per started epoch.

    @property
    def step_count(self) -> int:
        return self.steps_per_epoch * self.epochs

    @property
    def completed_fraction(self) -> float:
        return self.step / self.step_count

    def compute_losses(self, settings: Settings) -> list[float]:
        """Return each epoch's mean loss per couple or, with `sequential`, its sum over the steps."""
        return [
            loss if settings.sequential else loss / max(couple_count, 1) for loss, couple_count in self.epoch_totals
        ]

    def record_step(self, loss: float, couple_count: int) -> None:
        if self.step % self.steps_per_epoch == 0:
            self.epoch_totals.append([0.0, 0])
        self.epoch_totals[-1][0] += loss
        self.epoch_totals[-1][1] += couple_count
        self.step += 1
