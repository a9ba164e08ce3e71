"""Runs a request: a queue of prompts, a scheduler on each core, and results in input order."""

import math
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import numpy as np
import torch

from accel_pipelines.engine.audio import AudioWindow, SpeechOptions, TimestampRule
from accel_pipelines.engine.decode_state import DecodeState
from accel_pipelines.engine.dispatcher import Batching, Dispatcher, run_here
from accel_pipelines.engine.kv_cache import KVCache, slot_bytes
from accel_pipelines.engine.options import SearchOptions, for_a_decoder
from accel_pipelines.engine.prompts import prompts_of, with_shared_prefixes
from accel_pipelines.engine.request import GenerationRequest, Hypothesis, Prompt
from accel_pipelines.engine.scheduler import (
    Budget,
    Finished,
    PromptSource,
    Scheduler,
    expected_slots,
)
from accel_pipelines.engine.scoring import Reduce, ScoringState
from accel_pipelines.engine.search.beam import BeamSearch
from accel_pipelines.engine.search.single import SinglePathSearch
from accel_pipelines.engine.shortlisting import ShortlistDecodeState
from accel_pipelines.engine.speech_state import SpeechDecodeState
from accel_pipelines.models.audio_encoder import STRIDE
from accel_pipelines.models.builder import Model
from accel_pipelines.parallel.cores import torch_threads
from accel_pipelines.parallel.pool import parallel_map

_CACHE_BYTES = 2**30  # for one worker's keys and values
# A decoder-only model's weights leave less memory, and its slots are larger.
_DECODER_CACHE_BYTES, _FEWEST_DECODER_SLOTS = 2**29, 3072
# Its steps wait for the weights, so this many cores share one batch and one reading of them.
_DECODER_TEAM = 8
# A step holds the GIL for about as long in any batch, so further cores share larger ones.
_MOST_BATCHES = 24
_MOST_ROWS = 256  # More would take memory, and save little.
_ENOUGH_ROWS, _ENOUGH_SLOTS = 48, 8000  # for each core
_MOST_WINDOWS = 8  # of audio. A step then reads far more of their keys than of the weights.
_LONG_FILL, _LONG_TOKENS = 0.5, 2000
_SCORE_BYTES = 2**27
_SCORED_TOKENS = 256

_Result = TypeVar("_Result")


class Engine:
    """Calls from several threads share its batches."""

    def __init__(self, model: Model, threads: int, torch_cap: int | None = None) -> None:
        """`torch_cap` is for kernels that call torch's threaded operators."""
        self.model = model
        self._torch_cap = torch_cap
        self._threads = threads if model.kernels.device.type == "cpu" else 1
        self._team_size = (
            math.ceil(self._threads / _MOST_BATCHES) if model.encoder else _DECODER_TEAM
        )
        self._dispatcher = Dispatcher(self._threads)

    def warm_up(self) -> None:
        """Compile or load the kernels now, in the calling thread, where Ctrl-C reaches them."""
        options = SearchOptions(start_token=0, max_length=2, num_beams=2)
        prompt = Prompt(0, [0, 0] if self.model.encoder else [], 2)
        if (encoder := self.model.spec.audio_encoder) is not None:
            from accel_pipelines.kernels.cpu.time_warping import first_frames  # It imports Numba.

            window = AudioWindow(torch.zeros(encoder.mel_bins, 2 * STRIDE, device="cpu"))
            times = TimestampRule(self.model.spec.decoder.vocabulary - 1, 0, None, True)
            prompt = replace(prompt, audio=window)
            timed = replace(options, speech=SpeechOptions(timestamps=times))
            run_here(prompt, partial(self._work, timed, Budget(1, 1), 0))
            first_frames(np.eye(2, dtype=np.float32)[None], 1)
        run_here(prompt, partial(self._work, options, Budget(1, 1), 0))

    def generate(self, request: GenerationRequest) -> list[list[Hypothesis]]:
        model, settings = self.model, request.settings
        if model.encoder is None:
            settings = for_a_decoder(settings, model.spec.decoder.vocabulary)
        options = SearchOptions.from_settings(settings, model.spec.decoder.vocabulary)
        options = replace(options, with_scores=request.with_scores, speech=request.speech)
        if not (prompts := prompts_of(request, model, options)):
            return []
        if options.argmax_only and model.shortlist is None:
            with torch_threads(min(self._threads, torch.get_num_threads())):
                model.output_layer.prepare_argmax()

        if model.shortlist is None:  # So that one batch can have several target languages.
            prompts = [replace(each, forced_first=options.forced_bos_token_id) for each in prompts]
        is_private = options.processors or options.streamer is not None
        if not is_private:
            prompts.sort(key=lambda prompt: -prompt.size)
        if model.encoder is None:
            prompts = with_shared_prefixes(prompts)
        most = 1 if is_private else self._most_prompts(request, options)
        budget = Budget(most, self._most_slots(), self._enough(options))
        # Spare capacity, since growing copies the cache. On a CPU it is free until it is touched.
        expected = [expected_slots(each, options.rows) for each in prompts[: budget.prompts]]
        slots = min(2 * sum(expected), max(budget.slots, expected[0]))
        work = partial(self._work, options, budget, slots)
        cap = self._torch_cap or (1 if options.stop_strings or request.audio else None)
        if is_private:
            # A caller's object may keep state, so it meets the inputs as it does in transformers'
            # pipeline: one at a time, in order, and among no others.
            batching = Batching(object(), work, 1, cap)
        else:
            # A long request fills its batches and slows their steps, so short ones have their own.
            fill = max(len(prompts) / budget.prompts, sum(expected) / budget.slots)
            is_long = fill > _LONG_FILL or sum(each.size for each in prompts) > _LONG_TOKENS
            teams = max(self._threads // self._team_size, 1)
            batching = Batching(
                (is_long, budget, self._kind_of(options, settings)), work, teams, cap
            )
        results = self._dispatcher.run(prompts, batching)
        return [results[index] for index in range(len(prompts))]

    def _kind_of(self, options: SearchOptions, settings: Mapping[str, Any]) -> Hashable:
        """All that the prompts of one batch must have in common."""
        forced = options.forced_bos_token_id
        forced = forced if self.model.shortlist else [0] * len(forced)
        common = replace(options, max_length=0, forced_bos_token_id=forced, stop_strings=None)
        stops = options.stop_strings and (repr(settings["stop_strings"]), settings["tokenizer"])
        return repr(common), stops

    def score(
        self, prompts: Sequence[Prompt], outputs: Sequence[Sequence[int]], reduce: Reduce[_Result]
    ) -> list[_Result]:
        """Each output's scores go through `reduce` at once, since attention takes room."""
        batches: list[list[int]] = []
        most = min(_SCORED_TOKENS, _SCORE_BYTES // (4 * self.model.spec.decoder.vocabulary))
        tokens = most
        for index, output in enumerate(outputs):
            if (tokens := tokens + len(output)) > most:
                batches.append([])
                tokens = len(output)
            batches[-1].append(index)

        def run(batch: list[int]) -> list[_Result]:
            own = [prompts[index] for index in batch], [outputs[index] for index in batch]
            with torch.no_grad(), _unoptimized():
                return list(map(reduce, batch, ScoringState(self.model, *own).scores()))

        found = parallel_map(run, batches, self._threads, self._torch_cap or 1)
        return [result for own in found for result in own]

    def run_in_team(self, function: Callable[[], _Result]) -> _Result:
        """For code that steps the model itself. torch's threads would fight the team's."""

        def run(_: object) -> _Result:
            with _unoptimized():
                return function()

        return parallel_map(run, [None], self._threads, self._torch_cap or 1)[0]

    def _work(
        self, options: SearchOptions, budget: Budget, slots: int, waiting: PromptSource
    ) -> Iterator[Finished]:
        cache = KVCache(self.model, slots)
        if self.model.spec.audio_encoder is not None:
            state: DecodeState = SpeechDecodeState(self.model, cache, options)
        elif self.model.shortlist is None:
            state = DecodeState(self.model, cache, options.rows)
        else:
            state = listed = ShortlistDecodeState(self.model, cache, options)
            options = listed.options
        search = BeamSearch(options) if options.num_beams > 1 else SinglePathSearch(options)
        with torch.no_grad(), _unoptimized():
            yield from Scheduler(state, search, waiting, budget).results()

    def _most_prompts(self, request: GenerationRequest, options: SearchOptions) -> int:
        listed = self.model.shortlist
        scored = len(listed.tokens) if listed else self.model.spec.decoder.vocabulary
        rows = min(_MOST_ROWS, _SCORE_BYTES // (4 * scored))
        most = (
            _MOST_WINDOWS
            if request.audio and self.model.kernels.device.type == "cpu"
            else _MOST_ROWS
        )
        if request.batch_size and request.batch_size < len(request.sources):  # It caps one call.
            most = min(most, request.batch_size)
        return min(max(rows // options.rows, 1), most)

    def _enough(self, options: SearchOptions) -> tuple[int, int] | None:
        """So that each core takes little memory."""
        if self.model.encoder is None or self.model.kernels.device.type != "cpu":
            return None
        cores = self._team_size
        return math.ceil(cores * _ENOUGH_ROWS / options.rows), cores * _ENOUGH_SLOTS

    def _most_slots(self) -> int:
        if self.model.encoder is None:
            return max(_DECODER_CACHE_BYTES // slot_bytes(self.model), _FEWEST_DECODER_SLOTS)
        return max(_CACHE_BYTES // slot_bytes(self.model), 1)


def _unoptimized() -> AbstractContextManager[None]:
    """TorchScript's optimiser has nothing to fuse here, and its first runs are slow."""
    return torch.jit.optimized_execution(False)  # type: ignore[attr-defined]
