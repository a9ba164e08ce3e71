"""The driver's bookkeeping under random faults, with Ray's calls made in this process."""

import random
import threading
from types import SimpleNamespace

import pytest

from accel_pipelines.jobs.ray.executor import RayExecutor
from accel_pipelines.jobs.ray.nodes import NodeSize
from accel_pipelines.jobs.workers.shipping import Receiver, Shipper
from accel_pipelines.translate.batching.executors import Models
from accel_pipelines.translate.model import Output, Query
from accel_pipelines.translate.tasks import Request
from tests.fake import FakeModel


class Died(Exception):
    pass


class Actor:
    """It answers some at each call, and is often full when it has answered all."""

    def __init__(self, generator, death_rate):
        self._generator, self._death_rate, self._held = generator, death_rate, {}
        self.load = SimpleNamespace(remote=lambda *_: lambda: None)
        self.exchange = SimpleNamespace(remote=lambda *given: lambda: self._exchange(*given))

    def _exchange(self, first, batch):
        if self._generator.random() < self._death_rate:
            raise Died
        self._held.update(enumerate(map(Request.unpacked, batch), first))
        numbers = [each for each in self._held if self._generator.random() < 0.7]
        answers = [Output(self._held.pop(each).query.text) for each in numbers]
        return numbers, answers, self._generator.choice([0, 100])


def executor_for(generator, death_rate):
    def wait(calls, timeout, num_returns=1):
        return generator.sample(calls, generator.randint(1, num_returns)), []

    errors = SimpleNamespace(RayTaskError=threading.ThreadError, RayError=Died)
    nodes = SimpleNamespace(
        ray=SimpleNamespace(wait=wait, get=lambda x: x(), put=bytes, kill=id, exceptions=errors),
        alive=lambda is_urgent=False: dict.fromkeys("abc", NodeSize(1, 0)),
        start=lambda *_: Actor(generator, death_rate),
        demand=lambda *_: None,
    )
    executor = RayExecutor(nodes, lambda: 0, Models({"": FakeModel().for_pair(None, None)}))
    executor._mind_the_wait = lambda: pytest.fail("It waits with no call under way.")
    return executor


def answers_to(requests, executor):
    rest, found = iter(requests), []
    while done := executor.run(lambda _: [x for _, x in zip(range(5), rest, strict=False)]):
        found += zip(*done, strict=True)
    return found


REQUESTS = [Request("", "translate", Query(f"{number:03}")) for number in range(200)]


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.filterwarnings("ignore:A Ray worker died")
def test_each_request_gets_its_own_answer_once(seed):
    found = answers_to(REQUESTS, executor_for(random.Random(seed), 0.02))
    assert sorted(found) == [(each, Output(each.query.text)) for each in REQUESTS]


@pytest.mark.filterwarnings("ignore:A Ray worker died")
def test_workers_that_keep_dying_stop_the_job():
    with pytest.raises(ChildProcessError, match="keep dying"):
        answers_to(REQUESTS, executor_for(random.Random(0), 1))


def test_no_part_is_taken_for_one_that_did_not_arrive():
    shipper, receiver, lost, later = Shipper(), Receiver(), ["lost"], ["later"]
    with pytest.raises(EOFError):
        receiver.add([b"" for _ in shipper.pieces([lost])])
    receiver.add(shipper.pieces([later]))
    assert receiver.unpickled(shipper.pickled(later)) == later
    with pytest.raises(KeyError):
        receiver.unpickled(shipper.pickled(lost))
