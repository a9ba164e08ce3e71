"""The loop: its rate, its clock, its checks on the held-back pairs, and its saved state."""

import math
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import asdict, dataclass

from accel_pipelines.adaptation.learner import Learner
from accel_pipelines.adaptation.training_set import ENOUGH_STEPS, Batch
from accel_pipelines.adaptation.work_folder import BASE, BEST, LATEST, STATE, WorkFolder
from accel_pipelines.jobs.progress import Progress

_WARM_UP = 0.05  # of the run
_SECONDS_BETWEEN_SAVES, _SHARE_FOR_SAVING = 30, 0.04  # at least; of the time, at most
# The result lies this share of the way from the base model's weights to the tuned ones. Nearly all
# of the gain comes before that, and most of the forgetting after it.
_SHARE_KEPT = 0.7


@dataclass
class _Position:
    steps: int = 0
    share_done: float = 0  # by the steps, or by the clock if that is ahead
    sentences: int = 0  # each as often as it was seen
    seconds: float = 0  # in steps
    best_chrf: float = -math.inf
    is_finished: bool = False


class Training:
    def __init__(
        self,
        learner: Learner,
        epochs: Sequence[Sequence[Batch]],
        work: WorkFolder,
        judge: Callable[[], tuple[float, list[str]]],
    ) -> None:
        """`judge` gives the chrF of the weights as they are, and their translations."""
        self._learner, self._epochs, self._work, self._judge = learner, epochs, work, judge
        self._steps, self.position = sum(map(len, epochs)), _Position()
        self._next_save = time.monotonic() + _SECONDS_BETWEEN_SAVES
        if work.has(STATE):
            position, weights, optimizer = work.load(STATE)
            self.position = _Position(**position)
            if not self.position.is_finished:
                learner.load(weights)
                learner.optimizer.load_state_dict(optimizer)
        else:
            work.save(BASE, learner.weights)

    def run(self, deadline: float, progress: bool) -> None:
        """The rate falls to nothing by the last step, or by the deadline if that comes first."""
        own, first, start = self.position, self.position.share_done, time.monotonic()

        def share_by_the_clock() -> float:
            return first + (1 - first) * (time.monotonic() - start) / max(deadline - start, 1e-3)

        with closing(Progress(self._steps, own.steps, progress, "step")) as shown:
            before = 0
            for epoch in self._epochs:
                rest, before = epoch[max(own.steps - before, 0) :], before + len(epoch)
                if own.is_finished or not rest:
                    continue
                with self._learner.learning():
                    for batch in rest:
                        self._step(batch)
                        own.share_done = max(own.steps / self._steps, share_by_the_clock())
                        shown.reach(round(own.share_done * self._steps))
                        if own.share_done >= 1 or own.steps == before:
                            break
                        self._save_if_due()
                self._check()

    def _step(self, batch: Batch) -> None:
        own, start = self.position, time.monotonic()
        rising = (own.share_done + 1 / self._steps) / _WARM_UP
        # With smaller steps, a longer run strays no further from the base model.
        peak = min(math.sqrt(ENOUGH_STEPS / self._steps), 1)
        self._learner.step(batch, peak * min(rising, 1) * (1 - own.share_done))
        own.steps, own.sentences = own.steps + 1, own.sentences + len(batch)
        own.seconds += time.monotonic() - start

    def _check(self) -> None:
        """An epoch that brings nothing is the last, and is undone."""
        own, learner, work = self.position, self._learner, self._work
        if own.share_done >= 1:
            learner.optimizer.state.clear()  # Judging needs the memory.
        else:
            work.save(LATEST, learner.weights)
        learner.load(work.load(BASE), 1 - _SHARE_KEPT)
        chrf, outputs = self._judge()
        own.is_finished = own.share_done >= 1 or chrf <= own.best_chrf
        if chrf > own.best_chrf:
            own.best_chrf = chrf
            work.save(BEST, (learner.weights, outputs))
        if own.is_finished:
            learner.optimizer.state.clear()
            work.save(STATE, (asdict(own), None, None))
        else:
            learner.load(work.load(LATEST))
            self._save_if_due()

    def _save_if_due(self) -> None:
        if (start := time.monotonic()) < self._next_save:
            return
        state = asdict(self.position), self._learner.weights, self._learner.optimizer.state_dict()
        self._work.save(STATE, state)
        taken = time.monotonic() - start
        self._next_save = start + max(_SECONDS_BETWEEN_SAVES, taken / _SHARE_FOR_SAVING)

    def go_to_best(self) -> list[str]:
        """Returns the translations that those weights gave."""
        weights, outputs = self._work.load(BEST)
        self._learner.load(weights)
        return outputs
