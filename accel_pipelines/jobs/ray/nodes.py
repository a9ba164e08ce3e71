"""A cluster's nodes with cores, and the demand for more that its autoscaler sees."""

import time
from typing import Any, NamedTuple

_SECONDS_BETWEEN_LOOKS = 1
_SECONDS_BETWEEN_DEMANDS = 10


class NodeSize(NamedTuple):
    cores: int
    gpus: int


def _nothing() -> None:
    """While it waits for its cores, it is a demand."""


class Nodes:
    def __init__(self, ray: Any) -> None:
        self.ray = ray
        self._alive: dict[str, NodeSize] = {}
        self._looked = self._demanded = float("-inf")
        self._demand: list[Any] = []

    def alive(self, is_urgent: bool = False) -> dict[str, NodeSize]:
        """By their ids."""
        if is_urgent or time.monotonic() > self._looked + _SECONDS_BETWEEN_LOOKS:
            nodes = {
                each["NodeID"]: NodeSize(
                    *(int(each["Resources"].get(x, 0)) for x in ("CPU", "GPU"))
                )
                for each in self.ray.nodes()
                if each["Alive"]
            }
            self._alive = {name: node for name, node in nodes.items() if node.cores}
            self._looked = time.monotonic()
        return self._alive

    def start(self, kind: type, node: str, cores: int = 0, gpus: int = 0) -> Any:
        """An actor that could move would be a demand once its node is gone."""
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        there = NodeAffinitySchedulingStrategy(node, soft=False)
        options = {"num_cpus": cores, "num_gpus": gpus, "scheduling_strategy": there}
        return self.ray.remote(kind).options(**options).remote()

    def demand(self, count: int, size: NodeSize) -> None:
        """For that many further workers. `request_resources` would overwrite other jobs' wishes."""
        is_due = time.monotonic() > self._demanded + _SECONDS_BETWEEN_DEMANDS
        if count and not is_due:
            return
        if count and self._demand:
            self._demand = self.ray.wait(self._demand, num_returns=len(self._demand), timeout=0)[1]
        while len(self._demand) > count:
            self.ray.cancel(self._demand.pop())
        if count:
            task = self.ray.remote(_nothing).options(num_cpus=size.cores, num_gpus=size.gpus)
            self._demand += [task.remote() for _ in range(count - len(self._demand))]
            self._demanded = time.monotonic()
