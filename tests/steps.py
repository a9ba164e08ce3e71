"""Watching and holding the engine's steps, so that tests of callers need no clock."""

import threading
import time

PATIENCE = 120  # seconds, after which a test counts as hung


def until(condition):
    end = time.monotonic() + PATIENCE
    while not (found := condition()):
        assert time.monotonic() < end
        time.sleep(0.002)
    return found


class Steps:
    """`sizes` has each step's number of prompts. `before` may hold a step up, or fail it."""

    def __init__(self, monkeypatch):
        # The rest of this module serves tests that run without torch.
        from accel_pipelines.engine import dispatcher
        from accel_pipelines.engine.decode_state import DecodeState

        self.sizes, self.requests, self.caches, self.before = [], [], set(), lambda state: None
        self.open = threading.Event()
        self.open.set()
        forward, join = DecodeState.forward, dispatcher._Queue.join

        def watched(state, *args, **keywords):
            self.sizes.append(len(state._source_lengths))
            self.caches.add(state.cache)
            assert self.open.wait(PATIENCE)
            self.before(state)
            return forward(state, *args, **keywords)

        def joining(queue, request):
            join(queue, request)
            self.requests.append(request)

        monkeypatch.setattr(DecodeState, "forward", watched)
        monkeypatch.setattr(dispatcher._Queue, "join", joining)

    def hold(self):
        self.open.clear()
        self.sizes.clear()
        self.requests.clear()

    def release_at(self, requests):
        until(lambda: len(self.requests) >= requests)
        self.open.set()
