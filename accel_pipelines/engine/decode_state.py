"""The sequences that a worker is decoding, and their slot table. It is all that search sees."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from accel_pipelines.common.arrays import Array, ranks_within, starts_of, widened, with_rows
from accel_pipelines.engine.config import DEFAULT_CONFIG, EngineConfig
from accel_pipelines.engine.kv_cache import BLOCK, KVCache
from accel_pipelines.engine.prompt_reader import PromptReader
from accel_pipelines.engine.request import Hypothesis, Prompt
from accel_pipelines.kernels.output import Logits
from accel_pipelines.kernels.runtime import Values
from accel_pipelines.models.model import Model

_NO_ROWS = np.empty(0, np.int64)


class DecodeState(PromptReader):
    """Keys and values never move. Each sequence lists the slots of its ancestors, so that
    reordering beams, or adding and dropping prompts, touches only that table.

    A prompt's sequences lie together, and the n-th of them writes into the prompt's n-th row of
    blocks. So those of one prompt must keep to one length, if they are ever reordered.
    """

    def __init__(
        self, model: Model, cache: KVCache, rows: int, config: EngineConfig = DEFAULT_CONFIG
    ) -> None:
        """`rows` is the most sequences that a prompt has."""
        super().__init__(model, cache, config)
        self._rows = rows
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
        prompts, slots = self._with_sources(prompts)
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

        firsts = len(self._lengths) + sequences_each * np.arange(len(prompts))
        known = self._note_unread(prompts, firsts.tolist(), sequences_each)
        rows = [own for own in known for _ in range(sequences_each)]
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
        logits = self._logits(self._read(entries, output_rows), owners, argmax_only)
        if self._model.spec.soft_cap and not argmax_only:  # It keeps their order.
            logits.soft_cap(self._model.spec.soft_cap)
        return logits

    def _tables_for(self, sequence_ids: Array) -> tuple[Array, Array, Array, Array]:
        counts = np.bincount(self._prompts[sequence_ids], minlength=len(self._source_lengths))
        return counts, self._slot_table, self._source_slots, self._source_lengths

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
