"""Runs a request: a queue of prompts, a scheduler on each core, and results in input order."""

import math
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from accel_pipelines.common.arrays import Array
from accel_pipelines.common.imports import in_use
from accel_pipelines.engine.audio import AudioWindow, SpeechOptions, TimestampRule
from accel_pipelines.engine.config import DEFAULT_CONFIG, EngineConfig
from accel_pipelines.engine.decode_state import DecodeState
from accel_pipelines.engine.decoding import Decoding, Finished, StepwiseDecoding
from accel_pipelines.engine.dispatcher import Batching, Dispatcher, run_here
from accel_pipelines.engine.hidden_states import read_hidden_states
from accel_pipelines.engine.kv_cache import KVCache, slot_bytes
from accel_pipelines.engine.options import SearchOptions, for_a_decoder
from accel_pipelines.engine.prompts import check_scored, prompts_of, with_shared_prefixes
from accel_pipelines.engine.request import GenerationRequest, Hypothesis, Prompt, token_list
from accel_pipelines.engine.scheduler import (
    Budget,
    PromptSource,
    Scheduler,
    expected_slots,
)
from accel_pipelines.engine.scoring import Reduce, ScoringState
from accel_pipelines.engine.search.beam import BeamSearch
from accel_pipelines.engine.search.single import SinglePathSearch
from accel_pipelines.engine.shortlisting import ShortlistDecodeState
from accel_pipelines.errors import UnsupportedError
from accel_pipelines.models.model import Model
from accel_pipelines.models.spec import STRIDE
from accel_pipelines.parallel.cores import torch_thread_count, torch_threads
from accel_pipelines.parallel.pool import parallel_map

_Result = TypeVar("_Result")


class Engine:
    """Calls from several threads share its batches."""

    def __init__(
        self,
        model: Model,
        threads: int,
        torch_cap: int | None = None,
        config: EngineConfig = DEFAULT_CONFIG,
    ) -> None:
        """`torch_cap` is for kernels that call torch's threaded operators."""
        self.model, self.config = model, config
        self._torch_cap = torch_cap
        self._threads = threads if model.is_on_cpu else 1
        self._team_size = (
            config.decoder_team
            if model.is_decoder_only
            else math.ceil(self._threads / config.most_batches)
        )
        self._dispatcher = Dispatcher(self._threads)

    @property
    def most_rows(self) -> int:
        """Of the sequences in one batch."""
        config, state_bytes = self.config, 4 * math.prod(self.model.state_shape)
        return max(min(config.most_rows, config.state_bytes // max(state_bytes, 1)), 1)

    def warm_up(self) -> None:
        """Compile or load the kernels now, in the calling thread, where Ctrl-C reaches them."""
        options = SearchOptions(start_token=0, max_length=2, num_beams=2)
        prompt = Prompt(0, [] if self.model.is_decoder_only else [0, 0], 2)
        if (encoder := self.model.spec.audio_encoder) is not None:
            import torch

            from accel_pipelines.kernels.cpu.time_warping import first_frames  # It imports Numba.

            window = AudioWindow(torch.zeros(encoder.mel_bins, 2 * STRIDE, device="cpu"))
            times = TimestampRule(self.model.spec.decoder.vocabulary - 1, 0, None, True)
            prompt = replace(prompt, audio=window)
            timed = replace(options, speech=SpeechOptions(timestamps=times))
            run_here(prompt, partial(self._work, timed, Budget(1, 1), 0))
            first_frames(np.eye(2, dtype=np.float32)[None], 1)
        run_here(prompt, partial(self._work, options, Budget(1, 1), 0))

    def options_for(self, settings: Mapping[str, Any]) -> SearchOptions:
        """From the keywords of `generate`, of which `unsupported_options` finds none."""
        vocabulary = self.model.spec.decoder.vocabulary
        if self.model.is_decoder_only:
            settings = for_a_decoder(settings, vocabulary)
        new_tokens = settings.get("max_new_tokens")
        return replace(
            SearchOptions.from_settings(settings, vocabulary),
            max_new_tokens=None if new_tokens is None else int(new_tokens),
            decoder_input_ids=token_list(settings.get("decoder_input_ids")),
        )

    def generate(
        self, request: GenerationRequest, options: SearchOptions | None = None
    ) -> list[list[Hypothesis]]:
        """Each input's hypotheses. `options` take the place of the request's settings."""
        model, config = self.model, self.config
        if options is None:
            options = self.options_for(request.settings)
        else:
            options.check_tokens(model.spec.decoder.vocabulary)
        options = replace(
            options,
            with_scores=options.with_scores or request.with_scores,
            speech=options.speech or request.speech,
        )
        if not (prompts := prompts_of(request, model, options)):
            return []
        if options.argmax_only and model.shortlist is None:
            with torch_threads(min(self._threads, torch_thread_count())):
                model.output_layer.prepare_argmax()

        if options.forced_bos_token_id and model.shortlist is None:
            # So that one batch can have several target languages.
            prompts = [replace(each, forced_first=options.forced_bos_token_id) for each in prompts]
        is_private = options.processors or options.streamer is not None
        if not is_private:
            prompts.sort(key=lambda prompt: -prompt.size)
        if model.is_decoder_only:
            prompts = with_shared_prefixes(prompts)
        most = 1 if is_private else self._most_prompts(request, options)
        budget = Budget(most, self._most_slots(), self._enough(options))
        # Spare capacity, since growing copies the cache. On a CPU it is free until it is touched.
        expected = [
            expected_slots(each, options.rows, config.first_guess)
            for each in prompts[: budget.prompts]
        ]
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
            is_long = (
                fill > config.long_fill or sum(each.size for each in prompts) > config.long_tokens
            )
            teams = max(self._threads // self._team_size, 1)
            batching = Batching((is_long, budget, self._kind_of(options)), work, teams, cap)
        results = self._dispatcher.run(prompts, batching, request.on_finished)
        return [results[index] for index in range(len(prompts))]

    def _kind_of(self, options: SearchOptions) -> Hashable:
        """All that the prompts of one batch must have in common."""
        forced = options.forced_bos_token_id
        forced = forced if self.model.shortlist else [0] * len(forced)
        common = replace(
            options, max_length=0, max_new_tokens=None, decoder_input_ids=(),
            forced_bos_token_id=forced, stop_strings=None,
        )  # fmt: skip
        return repr(common), options.stop_strings and options.stop_strings.key

    def score(
        self, prompts: Sequence[Prompt], outputs: Sequence[Sequence[int]], reduce: Reduce[_Result]
    ) -> list[_Result]:
        """Each output's scores go through `reduce` at once, since attention takes room."""
        if self.model.shortlist is not None:
            raise UnsupportedError("the engine scores no given output beside a shortlist")
        for prompt, output in zip(prompts, outputs, strict=True):
            check_scored(self.model, prompt, output)
        config, vocabulary = self.config, self.model.spec.decoder.vocabulary
        batches: list[list[int]] = []
        most = min(config.scored_tokens, config.logits_bytes // (4 * vocabulary))
        tokens = most
        for index, output in enumerate(outputs):
            if (tokens := tokens + len(output)) > most or len(batches[-1]) == self.most_rows:
                batches.append([])
                tokens = len(output)
            batches[-1].append(index)

        def run(batch: list[int]) -> list[_Result]:
            own = [prompts[index] for index in batch], [outputs[index] for index in batch]
            with _unoptimized():
                return list(map(reduce, batch, ScoringState(self.model, *own, config).scores()))

        found = parallel_map(run, batches, self._threads, self._torch_cap or 1)
        return [result for own in found for result in own]

    def hidden_states(self, sequences: Sequence[Sequence[int]]) -> list[Array]:
        """A decoder-only model's last ones, for each token. It runs in the caller's team."""
        rows, slots = self.most_rows, self._most_slots()
        with _unoptimized():
            return read_hidden_states(self.model, sequences, rows, slots, self.config)

    def run_in_team(self, function: Callable[[], _Result]) -> _Result:
        """For code that steps the model itself. torch's threads would fight the team's."""

        def run(_: object) -> _Result:
            with _unoptimized():
                return function()

        return parallel_map(run, [None], self._threads, self._torch_cap or 1)[0]

    def _work(
        self, options: SearchOptions, budget: Budget, slots: int, waiting: PromptSource
    ) -> Iterator[Finished]:
        decoding = self._decoding(options, KVCache(self.model, slots))
        scheduler = Scheduler(decoding, options.rows, waiting, budget, self.config.first_guess)
        with _unoptimized():
            yield from scheduler.results()

    def _decoding(self, options: SearchOptions, cache: KVCache) -> Decoding:
        if self.config.most_steps and hasattr(self.model.decoder, "for_steps"):
            from accel_pipelines.engine import compiled_decoding  # It imports Numba.

            if compiled_decoding.has_compiled_loop(self.model, options):
                return compiled_decoding.CompiledDecoding(self.model, cache, options, self.config)
        if self.model.spec.audio_encoder is not None:
            from accel_pipelines.engine.speech_state import SpeechDecodeState  # It imports torch.

            state: DecodeState = SpeechDecodeState(self.model, cache, options, self.config)
        elif self.model.shortlist is None:
            state = DecodeState(self.model, cache, options.rows, self.config)
        else:
            state = listed = ShortlistDecodeState(self.model, cache, options, self.config)
            options = listed.options
        search = BeamSearch(options) if options.num_beams > 1 else SinglePathSearch(options)
        return StepwiseDecoding(state, search)

    def _most_prompts(self, request: GenerationRequest, options: SearchOptions) -> int:
        listed = self.model.shortlist
        scored = len(listed.tokens) if listed else self.model.spec.decoder.vocabulary
        rows = min(self.most_rows, self.config.logits_bytes // (4 * scored))
        most = (
            self.config.most_windows
            if request.audio and self.model.is_on_cpu
            else self.config.most_rows
        )
        if request.batch_size and request.batch_size < len(request.sources):  # It caps one call.
            most = min(most, request.batch_size)
        return min(max(rows // options.rows, 1), most)

    def _enough(self, options: SearchOptions) -> tuple[int, int] | None:
        """So that each core takes little memory."""
        if self.model.is_decoder_only or not self.model.is_on_cpu:
            return None
        cores, config = self._team_size, self.config
        return math.ceil(cores * config.enough_rows / options.rows), cores * config.enough_slots

    def _most_slots(self) -> int:
        config, size = self.config, slot_bytes(self.model)
        if self.model.is_decoder_only:
            return max(config.decoder_cache_bytes // size, config.fewest_decoder_slots)
        return max(config.cache_bytes // size, 1)


@contextmanager
def _unoptimized() -> Iterator[None]:
    """TorchScript's optimiser has nothing to fuse here, and its first runs are slow."""
    if (torch := in_use("torch")) is None:
        yield
        return
    with torch.no_grad(), torch.jit.optimized_execution(False):
        yield
