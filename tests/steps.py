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


def watch_steps(monkeypatch, before):
    """`before` gets the worker's `Decoding` ahead of each step, in either kind of loop."""
    # The rest of this module serves tests that run without torch.
    from accel_pipelines.engine.compiled_decoding import CompiledDecoding
    from accel_pipelines.engine.decoding import StepwiseDecoding

    for kind in CompiledDecoding, StepwiseDecoding:

        def one_step(decoding, pause, advance=kind.advance):
            before(decoding)
            return advance(decoding, pause._replace(fewest_steps=1, rings=-1))

        monkeypatch.setattr(kind, "advance", one_step)


def watch_slots(monkeypatch):
    """A list of the slots in use whenever some are to be freed, which has every peak."""
    from accel_pipelines.engine.kv_cache import KVCache

    used, free = [], KVCache.free
    monkeypatch.setattr(
        KVCache, "free", lambda *call: used.append(call[0].slots_in_use) or free(*call)
    )
    return used


def lengths_in(decoding):
    """Of each row's tokens."""
    if hasattr(decoding, "_search"):
        return decoding._search.sequences.lengths.tolist()
    places = decoding._tables.places
    return places["length"].repeat(places["rows"]).tolist()


class Steps:
    """`sizes` has each step's number of prompts. `before` may hold a step up, or fail it."""

    def __init__(self, monkeypatch):
        from accel_pipelines.engine import dispatcher

        self.sizes, self.requests, self.caches, self.before = [], [], set(), lambda decoding: None
        self.open = threading.Event()
        self.open.set()
        join = dispatcher._Queue.join

        def watch(decoding):
            self.sizes.append(len(decoding.running))
            self.caches.add(decoding.cache)
            assert self.open.wait(PATIENCE)
            self.before(decoding)

        def joining(queue, request):
            join(queue, request)
            self.requests.append(request)

        watch_steps(monkeypatch, watch)
        monkeypatch.setattr(dispatcher._Queue, "join", joining)

    def hold(self):
        self.open.clear()
        self.sizes.clear()
        self.requests.clear()

    def release_at(self, requests):
        until(lambda: len(self.requests) >= requests)
        self.open.set()
