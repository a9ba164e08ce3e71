"""Runs a job: batches, worker threads, and results in input order."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from accel_pipelines.common.batching import BatchLimits, plan_batches
from accel_pipelines.engine.decode_state import DecodeState, DeviceDecodeState, most_slots
from accel_pipelines.engine.model.builder import Model
from accel_pipelines.engine.options import SearchOptions
from accel_pipelines.engine.request import GenerationRequest, Hypothesis
from accel_pipelines.engine.search import search
from accel_pipelines.engine.search.device import DeviceSampler
from accel_pipelines.engine.search.host import HostSampler
from accel_pipelines.engine.search.protocols import Sampler
from accel_pipelines.engine.search.pruned import PrunedSampler, needs_only_the_best
from accel_pipelines.engine.shortlisting import ShortlistDecodeState
from accel_pipelines.parallel.cores import torch_threads
from accel_pipelines.parallel.pool import parallel_map

_CACHE_BYTES = 2**30  # For one worker's keys and values, if every output runs to its limit.
_MOST_ROWS = 256  # More would take memory, and save little.
_SCORE_BYTES = 2**27
_CHOOSE_ON_HOST = ("cpu",)


class Engine:
    """Holds no state of a call, so threads can share it."""

    def __init__(self, network: Model, threads: int, torch_threads: int | None = None) -> None:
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

    def generate(self, job: GenerationRequest) -> list[list[Hypothesis]]:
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

        parallel_map(run, batches, self._threads, workers, self._torch_threads)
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
                short = ShortlistDecodeState(network, sources, room, options)
                sampler: Sampler = HostSampler(short, short.options, streams)
                return short.in_tokens(search(sampler, count, short.options))
            if network.screen and needs_only_the_best(options):
                sampler = PrunedSampler(
                    DecodeState(network, sources, room), options, network.screen
                )
            elif network.kernels.device.type in _CHOOSE_ON_HOST or options.processors:
                sampler = HostSampler(DecodeState(network, sources, room), options, streams)
            else:
                decoding = DeviceDecodeState(network, sources, room)
                sampler = DeviceSampler(decoding, count, options, streams, network.kernels.device)
            return search(sampler, count, options)

    def _limits(self, job: GenerationRequest, options: SearchOptions) -> BatchLimits:
        head = self.network.head
        scored = len(head.tokens) if head else self.network.target_vocabulary
        rows = min(_MOST_ROWS, _SCORE_BYTES // (4 * scored))
        inputs = min(max(rows // options.rows, 1), job.batch_size or rows)
        return BatchLimits(inputs, self._cache_slots, most_slots(options.rows, options.max_length))

    def _checked_options(self, job: GenerationRequest) -> SearchOptions:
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
