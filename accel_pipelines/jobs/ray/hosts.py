"""Text workers as Ray actors. They need little, so they claim none of the model's cores."""

from concurrent.futures import Future
from itertools import count
from typing import Any

from accel_pipelines.jobs.ray.nodes import Nodes
from accel_pipelines.jobs.workers.hosts import Channel
from accel_pipelines.jobs.workers.worker import TextWorker

_ENOUGH = 16  # They are then faster than the job can read and write.


class RayHosts:
    """Implements `Hosts`."""

    def __init__(self, nodes: Nodes) -> None:
        self._nodes, self._started = nodes, count()

    def limits(self, threads: int | None) -> tuple[int, int]:
        nodes = self._nodes.alive().values()
        return min(len(nodes), _ENOUGH), sum(node.cores for node in nodes)

    def start(self) -> Channel:
        names = list(self._nodes.alive())
        actor = self._nodes.start(TextWorker, names[next(self._started) % len(names)])
        return _ActorChannel(self._nodes.ray, actor)


class _ActorChannel:
    def __init__(self, ray: Any, actor: Any) -> None:
        self._ray, self._actor = ray, actor

    def ask(self, message: bytes) -> Future[bytes]:
        step: Future[bytes] = self._actor.answer.remote(message).future()
        return step

    def close(self) -> None:
        self._ray.kill(self._actor)
