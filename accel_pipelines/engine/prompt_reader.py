"""Reading prompts into the cache: sources through the encoder, and tokens through the decoder."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import chain, pairwise

import numpy as np

from accel_pipelines.common.arrays import Array, starts_of
from accel_pipelines.engine.config import EngineConfig
from accel_pipelines.engine.kv_cache import KVCache
from accel_pipelines.engine.prefix_cache import PrefixCache
from accel_pipelines.engine.recurrent_states import RecurrentStates
from accel_pipelines.engine.request import Prompt
from accel_pipelines.kernels.batch import Batch, source_batch
from accel_pipelines.kernels.runtime import Values
from accel_pipelines.models.model import Model
from accel_pipelines.parallel.team import check_stop, lend_team_to_torch

# On a CPU, about this many tokens' activations stay in the cache from layer to layer.
_ENCODER_TOKENS, _ENCODER_TOKENS_ELSEWHERE = 384, 4096
_NO_ROWS = np.empty(0, np.int64)
_NO_STATES: Array = np.empty((0, 0), np.int64)


class PromptReader(ABC):
    """Its entries are arrays with these rows of a `Batch`: tokens, positions, write_slots,
    sequence_ids, is_prompt and state_ids."""

    def __init__(self, model: Model, cache: KVCache, config: EngineConfig) -> None:
        self._model, self.cache, self._prefill_tokens = model, cache, config.prefill_tokens
        self.prefixes = PrefixCache(cache, are_shared=model.is_decoder_only)
        self.states = RecurrentStates(model) if model.state_shape[0] else None
        self._unread: list[Array] = []
        self._cross_queries: Values = None  # for the next step to fill

    @abstractmethod
    def _tables_for(self, sequence_ids: Array) -> tuple[Array, Array, Array, Array]:
        """(the number of each prompt's entries, slot_table, source_slots, source_lengths)"""

    def _with_sources(self, prompts: Sequence[Prompt]) -> tuple[Sequence[Prompt], list[Array]]:
        """They come back with what encoding has found, and with their sources' slots."""
        slots = self.cache.allocate_slots([len(prompt.source) for prompt in prompts])
        return prompts if self._model.is_decoder_only else self._encode(prompts, slots), slots

    def _note_unread(
        self, prompts: Sequence[Sequence[int]], sequence_ids: Sequence[int], sequences_each: int
    ) -> list[Array]:
        """The slots of each one's tokens but the last, which the next step reads first."""
        slots, unread = [], [np.array(tokens[:-1], np.int64) for tokens in prompts]
        for index, (tokens, sequence) in enumerate(zip(unread, sequence_ids, strict=True)):
            (own, known), state_ids = self.prefixes.add(tokens), _NO_STATES
            if self.states is not None:  # After its snapshot, shared slots get the same keys again.
                state_ids = self.states.add(tokens, known, unread[index + 1 :], sequences_each)
                known = len(tokens) - state_ids.shape[1]
            if known < len(tokens):
                positions = np.arange(known, len(tokens))
                entries = tokens[known:], positions, own[known:], np.full_like(positions, sequence)
                self._unread.append(np.array([*entries, np.ones_like(positions), *state_ids]))
            slots.append(own)
        return slots

    def _read(self, entries: Array, output_rows: Array | None) -> Values:
        """The hidden states of a step's entries, after whatever is unread."""
        if (rest := self._prefill()) is not None:
            wanted = np.arange(entries.shape[1]) if output_rows is None else output_rows
            entries, output_rows = np.hstack([rest, entries]), wanted + rest.shape[1]
        return self._decode(entries, output_rows)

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
        counts, *tables = self._tables_for(sequence_ids)
        batch = Batch(
            tokens, positions, starts_of(counts), np.arange(counts.max()), write_slots,
            sequence_ids, tables[0], tables[1], tables[2], is_prompt,
            np.ascontiguousarray(entries[5:]),
        )  # fmt: skip
        states = None if self.states is None else self.states.values
        return self._model.decoder(
            batch, self.cache.values, output_rows, self._cross_queries, states
        )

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
