"""The sequences that a worker is decoding, and their slot table. It is all that search sees."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, pairwise

import numpy as np

from accel_pipelines.common.arrays import Array, ranks_within, starts_of, widened, with_rows
from accel_pipelines.engine.config import DEFAULT_CONFIG, EngineConfig
from accel_pipelines.engine.kv_cache import BLOCK, KVCache
from accel_pipelines.engine.prefix_cache import PrefixCache
from accel_pipelines.engine.recurrent_states import RecurrentStates
from accel_pipelines.engine.request import Hypothesis, Prompt
from accel_pipelines.kernels.batch import Batch, source_batch
from accel_pipelines.kernels.output import Logits
from accel_pipelines.kernels.runtime import Values
from accel_pipelines.models.model import Model
from accel_pipelines.parallel.team import check_stop, lend_team_to_torch

# On a CPU, about this many tokens' activations stay in the cache from layer to layer.
_ENCODER_TOKENS, _ENCODER_TOKENS_ELSEWHERE = 384, 4096
_NO_ROWS = np.empty(0, np.int64)
_NO_STATES: Array = np.empty((0, 0), np.int64)


class DecodeState:
    """Keys and values never move. Each sequence lists the slots of its ancestors, so that
    reordering beams, or adding and dropping prompts, touches only that table.

    A prompt's sequences lie together, and the n-th of them writes into the prompt's n-th row of
    blocks. So those of one prompt must keep to one length, if they are ever reordered.
    """

    def __init__(
        self, model: Model, cache: KVCache, rows: int, config: EngineConfig = DEFAULT_CONFIG
    ) -> None:
        """`rows` is the most sequences that a prompt has."""
        self._model, self.cache, self._rows = model, cache, rows
        self._prefill_tokens = config.prefill_tokens
        self.prefixes = PrefixCache(cache, are_shared=model.is_decoder_only)
        self.states = RecurrentStates(model) if model.state_shape[0] else None
        # In rows: `Batch`'s tokens, positions, write_slots, sequence_ids, is_prompt and state_ids.
        self._unread: list[Array] = []
        self._cross_queries: Values = None  # for the next step to fill
        # By prompt. All tables are padded with -1.
        self._source_slots: Array = np.empty((0, 0), np.int64)
        self._source_lengths = self._prefix_lengths = _NO_ROWS
        self._blocks: Array = np.empty((0, rows, 0), np.int64)  # each one's first slot
        # By sequence.
        self._slot_table: Array = np.empty((0, 0), np.int64)
        self._lengths = _NO_ROWS
        self._group(self._lengths)

    def add(self, prompts: Sequence[Prompt], sequences_each: int = 1) -> Sequence[Prompt]:
        """Further prompts, whose sequences come last. Call `forward` next, with the last of their
        prompt tokens: it reads the others first. They come back with what encoding has found."""
        slots = [self.cache.allocate_slots(len(prompt.source)) for prompt in prompts]
        if not self._model.is_decoder_only:
            prompts = self._encode(prompts, slots)
        self._add_encoded([prompt.prompt_tokens for prompt in prompts], slots, sequences_each)
        return prompts

    def _add_encoded(
        self, prompts: Sequence[Sequence[int]], slots: Sequence[Array], sequences_each: int
    ) -> None:
        """Each one's prompt tokens, and its source's slots."""
        lengths = np.array([len(own) for own in slots], np.int64)
        self._source_slots = with_rows(self._source_slots, slots, -1)
        self._source_lengths = np.concatenate([self._source_lengths, lengths])
        no_blocks = np.full((len(prompts), *self._blocks.shape[1:]), -1)
        self._blocks = np.concatenate([self._blocks, no_blocks])

        rows: list[Array] = []
        unread = [np.array(prompt_tokens[:-1], np.int64) for prompt_tokens in prompts]
        for index, tokens in enumerate(unread):
            (own, known), state_ids = self.prefixes.add(tokens), _NO_STATES
            if self.states is not None:  # After its snapshot, shared slots get the same keys again.
                state_ids = self.states.add(tokens, known, unread[index + 1 :], sequences_each)
                known = len(tokens) - state_ids.shape[1]
            if len(positions := np.arange(known, len(tokens))):
                sequence_ids = np.full_like(positions, len(self._lengths) + len(rows))
                entries = tokens[known:], positions, own[known:], sequence_ids
                self._unread.append(np.array([*entries, np.ones_like(positions), *state_ids]))
            rows += [own] * sequences_each
        lengths = np.array([len(row) for row in rows], np.int64)
        self._slot_table = with_rows(self._slot_table, rows, -1)
        self._lengths = np.concatenate([self._lengths, lengths])
        self._prefix_lengths = np.concatenate([self._prefix_lengths, lengths[::sequences_each]])
        self._group(np.concatenate([np.diff(self._starts), [sequences_each] * len(prompts)]))

    def forward(
        self,
        tokens: Array,
        counts: Array | None = None,
        output_rows: Array | None = None,
        argmax_only: bool = False,
    ) -> Logits:
        """Append `counts` tokens to each sequence, or else one. Their next tokens' scores result.

        To prefill, name each sequence's last entry in `output_rows`. To score, leave it out.
        """
        sequence_ids, positions = np.arange(len(self._lengths)), self._lengths
        if counts is not None:
            sequence_ids = sequence_ids.repeat(counts)
            positions = positions[sequence_ids] + ranks_within(counts)
        self._lengths = self._lengths + (1 if counts is None else counts)
        write_slots = self._reserve(sequence_ids, positions)
        tokens = self._model_tokens(tokens, sequence_ids)
        state_ids = () if self.states is None else self.states.step(counts)
        entries = np.array(
            [tokens, positions, write_slots, sequence_ids, np.zeros_like(positions), *state_ids]
        )
        owners = sequence_ids if output_rows is None else sequence_ids[output_rows]
        if (rest := self._prefill()) is not None:
            wanted = np.arange(len(tokens)) if output_rows is None else output_rows
            entries, output_rows = np.hstack([rest, entries]), wanted + rest.shape[1]
        logits = self._logits(self._decode(entries, output_rows), owners, argmax_only)
        if self._model.spec.soft_cap and not argmax_only:  # It keeps their order.
            logits.soft_cap(self._model.spec.soft_cap)
        return logits

    def _prefill(self) -> Array | None:
        """Read the prompt tokens in chunks. The last chunk is returned, to share the next step's
        reading of the weights, unless cross-attention needs each prompt's entries together."""
        if not self._unread:
            return None
        unread, self._unread = np.hstack(self._unread), []
        chunks = np.array_split(unread, math.ceil(unread.shape[1] / self._prefill_tokens), axis=1)
        rest = chunks.pop() if self._model.is_decoder_only else None
        for chunk in chunks:
            self._decode(chunk, _NO_ROWS)
        return rest

    def _decode(self, entries: Array, output_rows: Array | None) -> Values:
        check_stop()
        lend_team_to_torch()
        tokens, positions, write_slots, sequence_ids, is_prompt = entries[:5]
        for token, other in self._model.spec.read_as:
            tokens = np.where(tokens == token, other, tokens)
        starts, most = self._starts, self._most_sequences
        if output_rows is not None or len(tokens) != len(self._lengths):
            counts = np.bincount(self._prompts[sequence_ids], minlength=len(self._source_lengths))
            starts, most = starts_of(counts), int(counts.max())
        batch = Batch(
            tokens, positions, starts, np.arange(most), write_slots, sequence_ids,
            self._slot_table, self._source_slots, self._source_lengths, is_prompt,
            np.ascontiguousarray(entries[5:]),
        )  # fmt: skip
        states = None if self.states is None else self.states.values
        return self._model.decoder(
            batch, self.cache.values, output_rows, self._cross_queries, states
        )

    def select(self, parents: Array) -> None:
        """Sequence i now continues `parents[i]`. A prompt with none left gives its slots back."""
        self._lengths, self._slot_table = self._lengths[parents], self._slot_table[parents]
        if self.states is not None:
            self.states.select(parents)
        counts = np.bincount(self._prompts[parents], minlength=len(self._source_lengths))
        if not (going := counts > 0).all():
            self.cache.free(self._source_slots[~going, ::BLOCK])
            self.cache.free(self._blocks[~going])
            self._keep(going)
        elif len(parents) == len(self._prompts) and counts.min() == self._most_sequences:
            return
        self._group(counts[going])

    def completed(self, prompt: Prompt, found: Hypothesis) -> Hypothesis:
        """As the caller gets it. Call it before `select` drops the prompt."""
        return replace(found, tokens=self.output_tokens(prompt.source, found.tokens))

    def output_tokens(self, source: Sequence[int], columns: list[int]) -> list[int]:
        """The tokens that these columns of the logits stand for."""
        return columns

    def _model_tokens(self, columns: Array, sequence_ids: Array) -> Array:
        return columns

    def _logits(self, hidden: Values, sequence_ids: Array, argmax_only: bool) -> Logits:
        return self._model.output_layer(hidden, argmax_only)

    def _keep(self, going: Array) -> None:
        pages = (self._lengths.max(initial=0) + BLOCK - 1) // BLOCK
        self._slot_table = self._slot_table[:, : pages * BLOCK].copy()
        # A prompt keeps the blocks of its longest sequence, even if that has ended.
        pages = (self._blocks[going] >= 0).any(axis=(0, 1)).sum()
        self._blocks = self._blocks[going, :, :pages]
        self._source_lengths = self._source_lengths[going]
        self._prefix_lengths = self._prefix_lengths[going]
        self.prefixes.keep(going)
        longest = self._source_lengths.max(initial=0)
        self._source_slots = np.ascontiguousarray(self._source_slots[going, :longest])

    def _group(self, counts: Array) -> None:
        """`counts` has each prompt's number of sequences."""
        self._starts, self._most_sequences = starts_of(counts), int(counts.max(initial=0))
        self._prompts = np.arange(len(counts)).repeat(counts)
        self._block_rows = self._prompts * self._rows + ranks_within(counts)

    def _reserve(self, sequence_ids: Array, positions: Array) -> Array:
        """Each entry's slot, which now stands in the slot table too."""
        prefix_lengths = self._prefix_lengths[self._prompts[sequence_ids]]
        pages, offsets = np.divmod(positions - prefix_lengths, BLOCK)
        self._blocks = widened(self._blocks, int(pages.max()) + 1, -1)
        self._slot_table = widened(self._slot_table, (positions.max() // BLOCK + 1) * BLOCK, -1)
        cells = self._block_rows[sequence_ids] * self._blocks.shape[2] + pages
        if len(missing := cells[self._blocks.take(cells) < 0]):
            missing = np.unique(missing)
            self._blocks.put(missing, self.cache.allocate(len(missing)))
        slots: Array = self._blocks.take(cells) + offsets
        self._slot_table[sequence_ids, positions] = slots
        return slots

    def _encode(self, prompts: Sequence[Prompt], slots: Sequence[Array]) -> Sequence[Prompt]:
        model, sources = self._model, [prompt.source for prompt in prompts]
        starts = starts_of(lengths := np.array(list(map(len, sources)), np.int64))
        assert model.encoder is not None and model.spec.encoder is not None
        tokens = np.fromiter(chain.from_iterable(sources), np.int64)
        positions = model.spec.encoder.positions
        unpositioned = positions.unpositioned_token if positions else -1
        at_once = _ENCODER_TOKENS if model.is_on_cpu else _ENCODER_TOKENS_ELSEWHERE
        cuts = np.flatnonzero(np.diff(starts[:-1] // at_once)) + 1
        for first, last in pairwise([0, *cuts, len(sources)]):
            entries = slice(starts[first], starts[last])
            batch = source_batch(lengths[first:last], tokens[entries], unpositioned)
            self._write_source(np.concatenate(slots[first:last]), model.encoder(batch))
        return prompts

    def _write_source(self, slots: Array, source: Values) -> None:
        _, heads = self._model.cross_attention
        self._model.runtime.write_cache(self.cache.values, heads, slots, source)
