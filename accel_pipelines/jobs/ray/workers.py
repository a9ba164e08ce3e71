"""Ray actors that each hold the model. A batch whose actor dies goes to another."""

import pickle
import time
from collections import deque
from dataclasses import dataclass, field
from typing import Any

from accel_pipelines.errors import warn
from accel_pipelines.translate.batching.executors import (
    BatchSizer,
    Done,
    Executor,
    Models,
    Take,
    timed,
)
from accel_pipelines.translate.model import Query
from accel_pipelines.translate.tasks import Answer, Request

_MOST_DEATHS = 3  # of one worker's successors, with no batch done between them
_SECONDS_TO_WARN = 120


class _Actor:
    def load(self, pickled: bytes, threads: int) -> None:
        self._models: Models = pickle.loads(pickled)
        self._threads = threads
        for model in self._models.values():
            model.use_threads(threads)
        for model in self._models.values():
            model.translate([Query(".")])  # The engine is built on first use.

    def answers(self, batch: list[Request], pickled: bytes | None) -> tuple[list[Answer], float]:
        """The models come again if the job has met another language."""
        if pickled is not None:
            self.load(pickled, self._threads)
        return timed(self._models, batch)


@dataclass(eq=False)
class _RayWorker:
    actor: Any
    threads: int
    node: str
    deaths: int
    models: Any  # the reference to those that it has
    batch: list[Request] = field(default_factory=list)
    pace: BatchSizer = field(default_factory=BatchSizer)


def pickled(models: Models) -> bytes:
    """With the weights, so that another machine needs no files. Pairs share theirs."""
    from accel_pipelines.dropin.loading.tokenizer import pickled_without_files

    for model in models.values():
        model.load_weights()
    return pickled_without_files(models)


class RayExecutor(Executor):
    def __init__(self, ray: Any, models: Models) -> None:
        self._ray, self._actor_class = ray, ray.remote(_Actor)
        self._models, self._sent = models, (0, None)
        self._nodes: set[str] = set()
        self._idle: list[_RayWorker] = []
        self._busy: dict[Any, _RayWorker] = {}  # by the reference to its batch, or to its loading
        self._lost: deque[list[Request]] = deque()
        self._last_result = time.monotonic()

    def run(self, take: Take) -> Done | None:
        if not self._models:  # They are opened as the input shows its languages.
            if not (batch := take(BatchSizer().characters)):
                return None
            self._lost.append(batch)
        while True:
            self._staff_new_nodes()
            while self._idle and (batch := self._next_batch(take, self._idle[-1].pace)):
                worker = self._idle.pop()
                newer = None if worker.models is self._pickled() else self._pickled()
                worker.batch, worker.models = batch, self._pickled()
                self._busy[worker.actor.answers.remote(batch, newer)] = worker
            if self._idle and not any(worker.batch for worker in self._busy.values()):
                return None
            ready, _ = self._ray.wait(list(self._busy), timeout=1) if self._busy else ([], [])
            if ready and (done := self._collect(ready[0])):
                return done
            if not ready:
                self._mind_the_wait()

    def close(self) -> None:
        for worker in (*self._idle, *self._busy.values()):
            self._ray.kill(worker.actor)

    def _pickled(self) -> Any:
        if self._sent[0] != len(self._models):
            self._sent = len(self._models), self._ray.put(pickled(self._models))
        return self._sent[1]

    @property
    def _threads(self) -> int | None:
        return next(iter(self._models.values())).threads

    @property
    def _on_gpu(self) -> bool:
        return next(iter(self._models.values())).device_type == "cuda"

    def _next_batch(self, take: Take, pace: BatchSizer) -> list[Request]:
        return self._lost.popleft() if self._lost else take(pace.characters)

    def _staff_new_nodes(self) -> None:
        """One worker for each node, or for each GPU, or as many as `threads` goes into it."""
        for node in self._ray.nodes():
            cores, gpus = (int(node["Resources"].get(name, 0)) for name in ("CPU", "GPU"))
            if node["Alive"] and cores and node["NodeID"] not in self._nodes:
                self._nodes.add(node["NodeID"])
                threads = min(self._threads or (1 if self._on_gpu else cores), cores)
                for _ in range(min(cores // threads, gpus) if self._on_gpu else cores // threads):
                    self._start(threads, node["NodeID"], deaths=0)

    def _start(self, threads: int, node: str, deaths: int) -> None:
        near = self._ray.util.scheduling_strategies.NodeAffinitySchedulingStrategy(node, soft=True)
        actor = self._actor_class.options(
            num_cpus=threads, num_gpus=int(self._on_gpu), scheduling_strategy=near
        ).remote()
        worker = _RayWorker(actor, threads, node, deaths, self._pickled())
        self._busy[actor.load.remote(worker.models, threads)] = worker

    def _collect(self, reference: Any) -> Done | None:
        worker, errors = self._busy[reference], self._ray.exceptions
        self._last_result = time.monotonic()
        try:
            result = self._ray.get(reference)
        except errors.RayTaskError as error:
            raise error.cause from error
        except errors.RayError as error:
            self._replace(self._busy.pop(reference), error)
            return None
        self._idle.append(self._busy.pop(reference))
        batch, worker.batch = worker.batch, []
        if not batch:
            return None
        worker.deaths = 0
        worker.pace.note(batch, result[1])
        return batch, result[0]

    def _replace(self, worker: _RayWorker, error: Exception) -> None:
        self._ray.kill(worker.actor)
        if worker.deaths + 1 == _MOST_DEATHS:
            raise ChildProcessError(f"A Ray worker died {_MOST_DEATHS} times in a row: {error}")
        warn("A Ray worker died. Its batch goes to another.")
        if worker.batch:
            self._lost.append(worker.batch)
        self._start(worker.threads, worker.node, worker.deaths + 1)

    def _mind_the_wait(self) -> None:
        if not self._busy:
            time.sleep(1)
        if time.monotonic() > self._last_result + _SECONDS_TO_WARN:
            self._last_result = time.monotonic()
            warn("Still waiting for Ray. If others use its cores, ask for fewer with --threads.")
