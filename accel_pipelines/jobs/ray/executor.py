"""Ray actors that each hold the models. What a lost one had not answered goes to the others."""

import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from accel_pipelines.common.wording import Option
from accel_pipelines.errors import warn
from accel_pipelines.jobs.ray.nodes import Nodes, NodeSize
from accel_pipelines.jobs.workers.shipping import Receiver, Shipper
from accel_pipelines.parallel.team import check_stop
from accel_pipelines.translate.batching.executors import (
    BatchSizer,
    Done,
    Executor,
    Models,
    Take,
    ThreadedExecutor,
)
from accel_pipelines.translate.model import Query, TranslationModel
from accel_pipelines.translate.tasks import Answer, Request

_MOST_DEATHS = 3  # for each worker, with no answer between them
_SECONDS_TO_WARN = 120
_SECONDS_WORTH_A_NODE = 300


class ModelWorker:
    """It runs batches as a job on one machine does, and hands over answers every second or so."""

    def __init__(self) -> None:
        self._receiver, self._models = Receiver(), Models()
        self._executor = ThreadedExecutor(self._models)
        self._batches: deque[list[Request]] = deque()
        self._numbers: dict[Request, int] = {}

    def load(self, threads: int, models: bytes, *pieces: bytes) -> None:
        """Each model comes with whether its weights are new."""
        self._receiver.add(pieces)
        for pair, model, has_new_weights in self._receiver.unpickled(models):
            if has_new_weights:
                model.use_threads(threads)
                model.translate([Query(".")])  # The engine is built on first use.
            self._models[pair] = model

    def exchange(
        self, first: int, batch: Sequence[tuple[Any, ...]]
    ) -> tuple[list[int], list[Answer], int]:
        """Requests are numbered from `first`. It also returns the characters that it would take."""
        if requests := list(map(Request.unpacked, batch)):
            self._numbers.update(zip(requests, range(first, first + len(batch)), strict=True))
            self._batches.append(requests)
        done = self._executor.run(lambda _: self._batches.popleft() if self._batches else [])
        answered, answers = done or ([], [])
        room = 0 if self._batches else self._executor.room
        return list(map(self._numbers.pop, answered)), answers, room


@dataclass(eq=False)
class _RayWorker:
    actor: Any
    node: str
    size: NodeSize
    deaths: int
    pairs: int = 0  # that it has been sent
    pieces: int = 0
    room: int = BatchSizer().characters
    unanswered: dict[int, Request] = field(default_factory=dict)


class RayExecutor(Executor):
    def __init__(self, nodes: Nodes, seconds_left: Callable[[], float], models: Models) -> None:
        self._nodes, self._ray, self._seconds_left = nodes, nodes.ray, seconds_left
        self._models, self._shipper, self._pieces = models, Shipper(), list[Any]()
        self._shipped: list[tuple[str, TranslationModel, bool]] = []
        self._staffed: set[str] = set()
        self._idle: list[_RayWorker] = []
        self._busy: dict[Any, _RayWorker] = {}  # by the reference to its call
        self._unsent: deque[list[Request]] = deque()
        self._sent = self._most_workers = self._losses = 0
        self._began = self._last_result = time.monotonic()
        self._first_answer = 0.0

    def run(self, take: Take) -> Done | None:
        """A job that needs no model waits for no node."""
        while True:
            check_stop()
            self._hand_out(take)
            if not self._unsent and not any(each.unanswered for each in self._busy.values()):
                if not (batch := take(BatchSizer().characters)):
                    return None
                self._unsent.append(batch)
            self._staff()
            if not (ready := self._ready()):
                self._mind_the_wait()
            elif found := [each for reference in ready for each in self._collect(reference)]:
                return [request for request, _ in found], [answer for _, answer in found]

    def close(self) -> None:
        self._nodes.demand(0, NodeSize(0, 0))
        for worker in self._workers:
            self._ray.kill(worker.actor)

    @property
    def _workers(self) -> list[_RayWorker]:
        return [*self._idle, *self._busy.values()]

    def _ready(self) -> list[Any]:
        """All that are, since the job saves its work after each return."""
        if not (calls := list(self._busy)) or not self._ray.wait(calls, timeout=1)[0]:
            return []
        return list(self._ray.wait(calls, num_returns=len(calls), timeout=0)[0])

    def _hand_out(self, take: Take) -> None:
        for worker in list(self._idle):
            batch: list[Request] = []
            if worker.room:
                batch = self._unsent.popleft() if self._unsent else take(worker.room)
            if batch and worker.pairs < len(self._models):
                self._unsent.appendleft(batch)
                self._busy[self._load(worker)] = worker
            elif batch or worker.unanswered or not worker.room:
                worker.unanswered.update(enumerate(batch, self._sent))
                packed = [each.packed() for each in batch]
                self._busy[worker.actor.exchange.remote(self._sent, packed)] = worker
                self._sent += len(batch)
            else:
                continue
            self._idle.remove(worker)

    def _load(self, worker: _RayWorker) -> Any:
        """With the weights, so that its machine needs no files. They are sent only once."""
        for pair, model in list(self._models.items())[len(self._shipped) :]:
            new = self._shipper.pieces(model.heavy_parts())
            self._pieces += map(self._ray.put, new)
            self._shipped.append((pair, model, bool(new)))
        models = self._shipper.pickled(self._shipped[worker.pairs :])
        pieces = self._pieces[worker.pieces :]
        worker.pairs, worker.pieces = len(self._models), len(self._pieces)
        return worker.actor.load.remote(worker.size.cores, models, *pieces)

    def _staff(self) -> None:
        """One worker for each node, or for each GPU, or as many as `threads` goes into it. A long
        job asks for as many again."""
        model = next(iter(self._models.values()))
        gpus = int(model.device_type == "cuda")
        for name, node in self._nodes.alive().items():
            if name not in self._staffed:
                self._staffed.add(name)
                cores = min(model.threads or gpus or node.cores, node.cores)
                count = node.cores // cores
                for _ in range(min(count, node.gpus) if gpus else count):
                    self._start(name, NodeSize(cores, gpus), deaths=0)
        workers = self._workers
        self.machines = len(workers) or 1
        self._most_workers = max(self._most_workers, len(workers))
        if workers:
            is_long = self._seconds_left() * self._share_at_work() > _SECONDS_WORTH_A_NODE
            self._nodes.demand(len(workers) * is_long, workers[0].size)
        else:
            self._nodes.demand(1, NodeSize(model.threads or 1, gpus))

    def _share_at_work(self) -> float:
        """Of the job's time. The wait for its first answer says nothing of its pace."""
        now = time.monotonic()
        return (now - self._first_answer) / (now - self._began) if self._first_answer else 0

    def _start(self, node: str, size: NodeSize, deaths: int) -> None:
        worker = _RayWorker(self._nodes.start(ModelWorker, node, *size), node, size, deaths)
        self._busy[self._load(worker)] = worker

    def _collect(self, reference: Any) -> list[tuple[Request, Answer]]:
        worker, errors = self._busy[reference], self._ray.exceptions
        self._last_result = time.monotonic()
        try:
            result = self._ray.get(reference)
        except errors.RayTaskError as error:
            raise error.cause from error
        except errors.RayError as error:
            self._replace(self._busy.pop(reference), error)
            return []
        self._idle.append(self._busy.pop(reference))
        if result is None:  # It has loaded.
            return []
        numbers, answers, worker.room = result
        if numbers:
            worker.deaths = self._losses = 0
            self._first_answer = self._first_answer or self._last_result
        return list(zip(map(worker.unanswered.pop, numbers), answers, strict=True))

    def _replace(self, worker: _RayWorker, error: Exception) -> None:
        self._ray.kill(worker.actor)
        self._losses += 1
        has_its_node = worker.node in self._nodes.alive(is_urgent=True)
        is_hopeless = has_its_node and worker.deaths + 1 == _MOST_DEATHS
        if is_hopeless or self._losses > 2 * _MOST_DEATHS * self._most_workers:
            raise ChildProcessError(f"Ray's workers keep dying: {error}")
        if not worker.deaths:
            warn("A Ray worker died. Its sentences go to another.")
        if worker.unanswered:
            self._unsent.append(list(worker.unanswered.values()))
        if has_its_node:
            self._start(worker.node, worker.size, worker.deaths + 1)

    def _mind_the_wait(self) -> None:
        if not self._busy:
            time.sleep(1)
        if time.monotonic() > self._last_result + _SECONDS_TO_WARN:
            self._last_result = time.monotonic()
            warn(
                "Still waiting for Ray. If others use its cores, ask for fewer with "
                f"{Option.THREADS}."
                if self._busy
                else "Still waiting for Ray to add a node. Does the cluster have an autoscaler?"
            )
