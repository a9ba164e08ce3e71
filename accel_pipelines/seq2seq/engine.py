"""Runs a job: batches, worker threads, and results in input order."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from accel_pipelines.batching import BatchLimits, plan_batches
from accel_pipelines.generation import Hypothesis, Job
from accel_pipelines.kernels.workers import spread
from accel_pipelines.seq2seq.decoding import Decoding, DeviceDecoding, most_slots
from accel_pipelines.seq2seq.network import Network
from accel_pipelines.seq2seq.options import SearchOptions
from accel_pipelines.seq2seq.screening import ScreenedChooser, needs_only_the_best
from accel_pipelines.seq2seq.search import search
from accel_pipelines.seq2seq.search.device import DeviceChooser
from accel_pipelines.seq2seq.search.host import HostChooser
from accel_pipelines.seq2seq.search.protocols import Chooser
from accel_pipelines.seq2seq.shortlisting import ShortlistDecoding
from accel_pipelines.threads import torch_threads

_CACHE_BYTES = 2**30  # For one worker's keys and values, if every output runs to its limit.
_MOST_ROWS = 256  # More would take memory, and save little.
_SCORE_BYTES = 2**27
_CHOOSE_ON_HOST = ("cpu",)


class Engine:
    """Holds no state of a call, so threads can share it."""

    def __init__(self, network: Network, threads: int, torch_threads: int | None = None) -> None:
        """`torch_threads` is for kernels that call torch's threaded operators."""
        self.network = network
        self._torch_threads = torch_threads
        self._threads = threads if network.kernels.device.type == "cpu" else 1
        slot = network.kernels.empty_cache("cache", network.cache_shape, 1)
        self._cache_slots = _CACHE_BYTES // slot.nbytes

    def warm_up(self) -> None:
        """Compile or load the kernels now, in the calling thread, where Ctrl-C reaches them."""
        options = SearchOptions(start_token=0, max_length=3, num_beams=2, forced_bos_token_id=[0])
        self._search([[0, 0]], options, [])

    def generate(self, job: Job) -> list[list[Hypothesis]]:
        options = self._checked_options(job)
        if self.network.screen and needs_only_the_best(options):
            with torch_threads(min(self._threads, torch.get_num_threads())):
                self.network.screen.prepare()
        workers = None
        if options.processors:
            # A caller's processor may keep state, so it meets the inputs as it does in
            # transformers' pipeline: one at a time, in order.
            batches, workers = [[index] for index in range(len(job.sources))], 1
        else:
            lengths = [len(source) for source in job.sources]
            batches = plan_batches(lengths, self._limits(job, options), self._threads)

        # One draw for each input, so that neither batches nor threads change what it samples.
        seeds = torch.randint(2**62, [len(job.sources)]).tolist() if options.do_sample else []
        results: list[list[Hypothesis]] = [[] for _ in job.sources]

        def run(batch: Sequence[int]) -> None:
            streams = [np.random.default_rng(seeds[index]) for index in batch if seeds]
            found = self._search([job.sources[index] for index in batch], options, streams)
            for index, hypotheses in zip(batch, found, strict=True):
                results[index] = hypotheses

        spread(run, batches, self._threads, workers, self._torch_threads)
        return results

    def _search(
        self,
        sources: Sequence[Sequence[int]],
        options: SearchOptions,
        streams: Sequence[np.random.Generator],
    ) -> list[list[Hypothesis]]:
        room = min(len(sources) * most_slots(options.rows, options.max_length), self._cache_slots)
        # TorchScript's optimiser has nothing to fuse here, and its first runs are slow.
        with torch.no_grad(), torch.jit.optimized_execution(False):  # type: ignore[attr-defined]
            network, count = self.network, len(sources)
            if network.head is not None:
                short = ShortlistDecoding(network, sources, room, options)
                chooser: Chooser = HostChooser(short, short.options, streams)
                return short.in_tokens(search(chooser, count, short.options))
            if network.screen and needs_only_the_best(options):
                chooser = ScreenedChooser(Decoding(network, sources, room), options, network.screen)
            elif network.kernels.device.type in _CHOOSE_ON_HOST or options.processors:
                chooser = HostChooser(Decoding(network, sources, room), options, streams)
            else:
                decoding = DeviceDecoding(network, sources, room)
                chooser = DeviceChooser(decoding, count, options, streams, network.kernels.device)
            return search(chooser, count, options)

    def _limits(self, job: Job, options: SearchOptions) -> BatchLimits:
        head = self.network.head
        scored = len(head.tokens) if head else self.network.target_vocabulary
        rows = min(_MOST_ROWS, _SCORE_BYTES // (4 * scored))
        inputs = min(max(rows // options.rows, 1), job.batch_size or rows)
        return BatchLimits(inputs, self._cache_slots, most_slots(options.rows, options.max_length))

    def _checked_options(self, job: Job) -> SearchOptions:
        """The kernels check no bounds, so every index is checked here."""
        network = self.network
        options = SearchOptions.from_settings(job.settings, network.target_vocabulary)
        positions = network.positions or np.inf
        for source in job.sources:
            if not 0 < len(source) <= positions:
                raise ValueError(f"The model cannot read an input of {len(source)} tokens.")
            if not 0 <= min(source) <= max(source) < network.source_vocabulary:
                raise ValueError("An input has a token that the model does not know.")
        max_length = int(min(options.max_length, positions + 1))
        return replace(options, max_length=max_length, with_scores=job.with_scores)
