"""Runs a request: a queue of prompts, a scheduler on each core, and results in input order."""

from collections import deque
from dataclasses import replace

import torch

from accel_pipelines.engine.decode_state import DecodeState
from accel_pipelines.engine.kv_cache import KVCache, slot_bytes
from accel_pipelines.engine.model.builder import Model
from accel_pipelines.engine.options import SearchOptions
from accel_pipelines.engine.request import GenerationRequest, Hypothesis, Prompt
from accel_pipelines.engine.scheduler import Budget, Scheduler, expected_slots
from accel_pipelines.engine.search.beam import BeamSearch
from accel_pipelines.engine.search.single import SinglePathSearch
from accel_pipelines.engine.shortlisting import ShortlistDecodeState
from accel_pipelines.parallel.cores import torch_threads
from accel_pipelines.parallel.pool import parallel_map

_CACHE_BYTES = 2**30  # for one worker's keys and values
_MOST_ROWS = 256  # More would take memory, and save little.
_SCORE_BYTES = 2**27
_NO_LIMIT = 2**62


class Engine:
    """Holds no state of a call, so threads can share it."""

    def __init__(self, model: Model, threads: int, torch_cap: int | None = None) -> None:
        """`torch_cap` is for kernels that call torch's threaded operators."""
        self.model = model
        self._torch_cap = torch_cap
        self._threads = threads if model.kernels.device.type == "cpu" else 1

    def warm_up(self) -> None:
        """Compile or load the kernels now, in the calling thread, where Ctrl-C reaches them."""
        options = SearchOptions(start_token=0, max_length=2, num_beams=2)
        self._work(deque([Prompt(0, [0, 0], 2)]), options, Budget(1, 1, 1), 0)

    def generate(self, request: GenerationRequest) -> list[list[Hypothesis]]:
        options = SearchOptions.from_settings(request.settings, self.model.spec.decoder.vocabulary)
        options = replace(options, with_scores=request.with_scores)
        if not (prompts := self._prompts(request, options)):
            return []
        if options.argmax_only and self.model.shortlist is None:
            with torch_threads(min(self._threads, torch.get_num_threads())):
                self.model.output_layer.prepare_argmax()

        if options.processors:
            # A caller's processor may keep state, so it meets the inputs as it does in
            # transformers' pipeline: one at a time, in order.
            workers, at_once = 1, 1
        else:
            workers, at_once = (
                min(self._threads, len(prompts)),
                self._most_prompts(request, options),
            )
            prompts.sort(key=lambda prompt: -len(prompt.source))
        tokens_each = sum(len(prompt.source) for prompt in prompts) / workers
        budget = Budget(at_once, tokens_each, max(_CACHE_BYTES // slot_bytes(self.model), 1))
        # Spare capacity, since growing copies the cache. On a CPU it is free until it is touched.
        slots = min(
            2 * sum(expected_slots(each, options.rows) for each in prompts[:at_once]), budget.slots
        )

        waiting = deque(prompts)
        results: dict[int, list[Hypothesis]] = {}
        for own in parallel_map(
            lambda _: self._work(waiting, options, budget, slots),
            range(workers),
            self._threads,
            self._torch_cap,
        ):
            results |= own
        return [results[index] for index in range(len(prompts))]

    def _work(
        self, waiting: deque[Prompt], options: SearchOptions, budget: Budget, slots: int
    ) -> dict[int, list[Hypothesis]]:
        cache = KVCache(self.model, slots)
        if self.model.shortlist is None:
            state = DecodeState(self.model, cache, options.rows)
        else:
            state = listed = ShortlistDecodeState(self.model, cache, options)
            options = listed.options
        search = BeamSearch(options) if options.num_beams > 1 else SinglePathSearch(options)
        # TorchScript's optimiser has nothing to fuse here, and its first runs are slow.
        with torch.no_grad(), torch.jit.optimized_execution(False):  # type: ignore[attr-defined]
            results = Scheduler(state, search, waiting, budget).results()
            return {prompt.index: hypotheses for prompt, hypotheses in results}

    def _most_prompts(self, request: GenerationRequest, options: SearchOptions) -> int:
        listed = self.model.shortlist
        scored = len(listed.tokens) if listed else self.model.spec.decoder.vocabulary
        rows = min(_MOST_ROWS, _SCORE_BYTES // (4 * scored))
        return min(max(rows // options.rows, 1), request.batch_size or _MOST_ROWS)

    def _prompts(self, request: GenerationRequest, options: SearchOptions) -> list[Prompt]:
        """The kernels check no bounds, so every index is checked here."""
        sources, positions = request.sources, self.model.positions or _NO_LIMIT
        for source in sources:
            if not 0 < len(source) <= positions:
                raise ValueError(f"The model cannot read an input of {len(source)} tokens.")
            if not 0 <= min(source) <= max(source) < self.model.spec.encoder.vocabulary:
                raise ValueError("An input has a token that the model does not know.")
        new_tokens = request.new_tokens or [options.max_length - 1] * len(sources)
        # One draw for each input, so that neither batches nor threads change what it samples.
        seeds = torch.randint(2**62, [len(sources)]).tolist() if options.do_sample else None
        return [
            Prompt(index, source, min(new, positions) + 1, seeds[index] if seeds else None)
            for index, (source, new) in enumerate(zip(sources, new_tokens, strict=True))
        ]
