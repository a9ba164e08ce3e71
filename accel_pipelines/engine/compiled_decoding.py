"""Search without Python in its loop. Prompts join and leave between the kernel's calls."""

from collections.abc import Sequence
from itertools import compress

import numpy as np

from accel_pipelines.common.arrays import Array, widened
from accel_pipelines.engine.compiled_rules import are_compiled, rules_of
from accel_pipelines.engine.config import EngineConfig
from accel_pipelines.engine.decoding import Finished, Pause
from accel_pipelines.engine.kv_cache import BLOCK, KVCache
from accel_pipelines.engine.options import SearchOptions
from accel_pipelines.engine.prompt_reader import PromptReader
from accel_pipelines.engine.request import Hypothesis, Prompt
from accel_pipelines.kernels.cpu.decoding.buffers import (
    buffers_for,
    empty_tables,
    step_arrays_for,
    with_room,
)
from accel_pipelines.kernels.cpu.decoding.entries import open_step
from accel_pipelines.kernels.cpu.decoding.loop import LoopLimits, run_steps
from accel_pipelines.kernels.cpu.decoding.tables import (
    ENDED,
    ENTRIES,
    IS_NOT_FINITE,
    SLOTS_IN_USE,
    STEPS,
    CacheBlocks,
)
from accel_pipelines.kernels.cpu.launch import WORK_AT_ONCE, work_of
from accel_pipelines.kernels.cpu.on_arrays import PackedTransformer
from accel_pipelines.kernels.cpu.output_layer import CpuOutputLayer
from accel_pipelines.kernels.output import DEAD, not_finite
from accel_pipelines.models.model import Model
from accel_pipelines.parallel.team import run_in_team

_WORK_IN_A_CALL = 3 * WORK_AT_ONCE  # A caller's stop signal waits for its end.


def has_compiled_loop(model: Model, options: SearchOptions) -> bool:
    """For a model whose decoder is packed."""
    needs_python = model.shortlist or model.audio_encoder or model.state_shape[0]
    return not needs_python and are_compiled(options)


class CompiledDecoding(PromptReader):
    """Implements `Decoding`, with `StepwiseDecoding`'s results."""

    def __init__(
        self, model: Model, cache: KVCache, options: SearchOptions, config: EngineConfig
    ) -> None:
        super().__init__(model, cache, config)
        assert isinstance(model.decoder, PackedTransformer)
        assert isinstance(model.output_layer, CpuOutputLayer)
        self._options, self._rules, self._most_steps = (
            options,
            rules_of(options, model.spec),
            config.most_steps,
        )
        self._launcher, self._decoder = model.decoder.launcher, model.decoder.for_steps()
        self._output = model.output_layer.packed_for(options.argmax_only, model.spec.soft_cap > 0)
        self._tables = empty_tables(len(options.forced_bos_token_id))
        self._places: dict[int, Prompt] = {}  # the oldest first
        self._block_places: Array = np.empty(0, np.int32)
        self._served = self._tables  # those that the step's arrays were made for
        self.rows = self._longest = 0  # No row is longer than the second.

    @property
    def running(self) -> list[Prompt]:
        return list(self._places.values())

    def add(self, prompts: Sequence[Prompt]) -> None:
        options, beams, count = self._options, self._rules.beams, len(self._places) + len(prompts)
        places = [place for place in range(count) if place not in self._places][: len(prompts)]
        prompts, source_slots = self._with_sources(prompts)
        starts = [prompt.prompt_tokens or [options.start_token] for prompt in prompts]
        known = self._note_unread(starts, [place * beams for place in places], 1)
        is_read = options.encoder_no_repeat_ngram_size
        texts = [(each.source or each.prompt_tokens) if is_read else () for each in prompts]
        widest = max(map(len, [*source_slots, *texts]))
        self._tables = tables = with_room(
            self._tables, count, beams, max(map(len, starts)) + self._most_steps, widest
        )
        each = zip(places, prompts, starts, known, source_slots, texts, strict=True)
        for place, prompt, tokens, slots, source, text in each:
            self._places[place], length = prompt, len(tokens)
            tables.places[place] = 1, length, length, prompt.limit, len(source), len(text), 0, 0.0
            tables.tokens[place * beams, :length] = tokens
            tables.source_slots[place, : len(source)] = source
            if length > 1:
                tables.slots[place * beams, : length - 1] = slots
            if text:
                tables.source_tokens[place, : len(text)] = text
            if options.forced_bos_token_id:
                tables.forced_first[place] = prompt.forced_first or options.forced_bos_token_id
        tables.open_blocks.reshape(-1, beams)[places] = -1
        tables.totals.reshape(-1, beams)[places] = [0.0, *[DEAD] * (beams - 1)]
        self.rows, self._longest = self.rows + len(prompts), max(self._longest, *map(len, starts))

    def advance(self, pause: Pause) -> list[Finished]:
        rules, cache, launcher = self._rules, self.cache, self._launcher
        most_rows = len(self._places) * rules.beams
        work = launcher.work_for(most_rows) + work_of(self._output.layer.weights.nbytes, most_rows)
        steps = min(max(_WORK_IN_A_CALL // work, 1), self._most_steps)
        self._make_room(steps)
        tables, step, buffers = self._tables, self._step, self._buffers
        blocks = CacheBlocks(cache.holders, self._block_places, BLOCK)
        step.counters[:], step.counters[SLOTS_IN_USE] = 0, cache.slots_in_use
        # A step that takes long runs the decoder in parts, between which Ctrl-C has its turn.
        if is_begun := bool(self._unread) or work > WORK_AT_ONCE:
            open_step(rules, tables, blocks, step)
            entries = step.entries[:, : self.rows]
            entries = np.vstack([entries, np.zeros_like(entries[:1])])
            buffers.x[: self.rows] = self._read(entries, None)
        slots = min(pause.slots, len(cache.holders) * BLOCK)
        run_in_team(
            run_steps, work // launcher.depth, self._decoder,
            launcher.memories(cache.values, cache.values), self._output, rules, tables, blocks,
            step, buffers, LoopLimits(steps, slots, *pause[1:]), is_begun,
        )  # fmt: skip
        counters = step.counters.tolist()
        cache.slots_in_use, self.rows = counters[SLOTS_IN_USE], counters[ENTRIES]
        if counters[IS_NOT_FINITE]:
            raise not_finite()
        self._longest += counters[STEPS]
        if not counters[ENDED]:
            return []
        going = tables.places["rows"][list(self._places)] > 0
        finished = [self._finished(place) for place in compress(self._places, ~going)]
        self.keep(going)
        return finished

    def _make_room(self, steps: int) -> None:
        """In the tables for so many steps, and in the cache for one."""
        rules, places = self._rules, self._tables.places
        if self._longest + steps > self._tables.tokens.shape[1]:
            self._longest = int((places["length"] * (places["rows"] > 0)).max())
            self._tables = with_room(self._tables, 0, rules.beams, self._longest + steps, 0)
        if self._tables is not self._served:
            self._served, output = self._tables, self._output
            self._step = step_arrays_for(rules, self._tables, output.layer.outputs)
            self._buffers = buffers_for(
                self._decoder, self._launcher.floats, output, rules, self._step
            )
        self.cache.make_room(self.rows * BLOCK)
        self._block_places = widened(self._block_places, len(self.cache.holders), -1)

    def keep(self, going: Array) -> None:
        tables, gone = self._tables, list(compress(self._places, ~going))
        sources = tables.source_slots[gone, ::BLOCK]
        is_real = BLOCK * np.arange(sources.shape[1]) < tables.places["source_length"][gone, None]
        is_gone = np.zeros(len(tables.places) + 1, bool)  # The last is for -1.
        is_gone[gone] = True
        outputs = np.flatnonzero(is_gone[self._block_places])
        self.cache.free(np.concatenate([sources[is_real], outputs * BLOCK]))
        self.prefixes.keep(going)
        self._block_places[outputs], tables.places["rows"][gone] = -1, 0
        self.rows = int(tables.places["rows"].sum())
        for place in gone:
            del self._places[place]

    def _finished(self, place: int) -> Finished:
        tables, prompt, first = self._tables, self._places[place], place * self._rules.beams
        rows, start = (
            range(first, first + self._options.num_return_sequences),
            len(prompt.prompt_tokens) or 1,
        )
        found = zip(rows, tables.hypotheses[rows.start : rows.stop].tolist(), strict=True)
        return prompt, [
            Hypothesis(tables.hypothesis_tokens[row, :length].tolist(), score, start, confidence)
            for row, (length, score, confidence) in found
        ]

    def _tables_for(self, sequence_ids: Array) -> tuple[Array, Array, Array, Array]:
        tables = self._tables
        counts = np.bincount(sequence_ids // self._rules.beams)
        lengths = tables.places["source_length"][: len(counts)].copy()
        return counts, tables.slots, tables.source_slots[: len(counts)], lengths
