"""A job's text workers. They start once its texts hold the model up, and double while busy."""

import pickle
import time
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any

from accel_pipelines.errors import AccelerationWarning, warn
from accel_pipelines.jobs.workers.hosts import Channel, Hosts
from accel_pipelines.jobs.workers.shipping import Shipper
from accel_pipelines.translate.translator import Translator

_SECONDS_TO_JUDGE = 0.5
_SECONDS_WORTH_A_START = 3
# Shares of the time: the job's own in its texts, and then each worker's.
_HOLDING_UP, _BUSY = 0.25, 0.5
_MOST_FAILED_STARTS = 3


@dataclass(eq=False)
class WorkerHandle:
    channel: Channel
    started: Future[bytes] | None = None
    pieces: int = 0  # that it has been sent
    translator: bytes = b""
    steps: int = 0  # that the job has not taken back
    is_lost: bool = False

    def ask(self, *message: object) -> Future[bytes]:
        return self.channel.ask(pickle.dumps(message))


class WorkerPool:
    def __init__(self, hosts: Hosts, translator: Translator) -> None:
        self._hosts, self._translator = hosts, translator
        self._shipper, self._pieces = Shipper(), list[bytes]()
        self._snapshot, self._pairs = b"", -1
        self._starting: list[WorkerHandle] = []
        self._failed_starts = _MOST_FAILED_STARTS * translator.router.depends_on_order
        self._judged, self._own_seconds = time.monotonic(), 0.0
        self._has_lost_one = False
        self.ready: list[WorkerHandle] = []
        self.busy_seconds = 0.0  # the workers', since they were last judged

    def adjust(self, own_seconds: float, seconds_left: float) -> None:
        """`own_seconds` are all that the job's process has spent on texts."""
        self._welcome()
        now, count = time.monotonic(), len(self.ready)
        if (seconds := now - self._judged) < _SECONDS_TO_JUDGE:
            return
        own, busy = (own_seconds - self._own_seconds) / seconds, self.busy_seconds / seconds
        self._judged, self._own_seconds, self.busy_seconds = now, own_seconds, 0
        models = self._translator.router.models.values()
        if self._starting or self._failed_starts >= _MOST_FAILED_STARTS or not models:
            return
        fewest, most = self._hosts.limits(next(iter(models)).threads)
        is_behind = busy > _BUSY * count if count else own > _HOLDING_UP
        wanted = max(2 * count, 2) if is_behind and seconds_left > _SECONDS_WORTH_A_START else 0
        try:
            for _ in range(min(max(wanted, fewest), most) - count):
                self._update_snapshot()
                self._starting.append(worker := WorkerHandle(self._hosts.start()))
                worker.started = self._load(worker)
        except Exception as error:  # Pickling a caller's own tokenizer may raise anything.
            self._note_failed_starts(_MOST_FAILED_STARTS, error)

    def least_busy(self) -> WorkerHandle | None:
        """It knows all the pairs that the job has met."""
        if (worker := min(self.ready, key=lambda each: each.steps, default=None)) is not None:
            try:
                self._update_snapshot()
            except Exception:  # The workers send the new pair's records back.
                self._pairs = self._translator.router.pairs_met
            if worker.translator is not self._snapshot:
                self._load(worker)
        return worker

    def lose(self, worker: WorkerHandle, error: BaseException) -> None:
        worker.is_lost = True
        self.ready.remove(worker)
        worker.channel.close()
        if not self._has_lost_one:
            self._has_lost_one = True
            warn(f"A text worker stopped ({error!s:.200}). Its rows are done again.")

    def close(self) -> None:
        for worker in *self._starting, *self.ready:
            worker.channel.close()

    def _welcome(self) -> None:
        for worker in list(self._starting):
            if worker.started is None or not worker.started.done():
                continue
            self._starting.remove(worker)
            if (error := worker.started.exception()) is None:
                self.ready.append(worker)
            else:
                worker.channel.close()
                self._note_failed_starts(1, error)

    def _note_failed_starts(self, count: int, error: BaseException) -> None:
        if self._failed_starts < _MOST_FAILED_STARTS <= self._failed_starts + count:
            warn(
                f"No further process starts for the texts ({error!s:.200}), so the job is slower.",
                AccelerationWarning,
            )
        self._failed_starts += count

    def _load(self, worker: WorkerHandle) -> Future[bytes]:
        pieces, worker.pieces = self._pieces[worker.pieces :], len(self._pieces)
        worker.translator = self._snapshot
        return worker.ask("load", pieces, self._snapshot)

    def _update_snapshot(self) -> None:
        translator, router = self._translator, self._translator.router
        if self._pairs == router.pairs_met:
            return
        self._ship(*translator.options.glossaries.values(), translator.options)
        if (people := translator.people) and not self._shipper.has(people):
            self._pieces.append(self._shipper.piece(people, people.outline()))
        for model in router.models.values():
            if not self._shipper.has(model):
                self._ship(*(light := model.without_weights()).heavy_parts())
                self._pieces.append(self._shipper.piece(model, light))
        self._ship(*router.translators().values())
        self._snapshot, self._pairs = self._shipper.pickled(translator.snapshot()), router.pairs_met

    def _ship(self, *parts: Any) -> None:
        for part in parts:
            self._pieces += self._shipper.pieces([part])
