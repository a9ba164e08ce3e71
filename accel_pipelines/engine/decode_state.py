"""The sequences that a worker is decoding, and their slot table. It is all that search sees."""

from collections.abc import Sequence
from itertools import chain, pairwise

import numpy as np
from torch import Tensor

from accel_pipelines.common.arrays import Array, ranks_within, starts_of, widened, with_rows
from accel_pipelines.engine.batch import encoder_batch, on_device
from accel_pipelines.engine.kv_cache import BLOCK, KVCache
from accel_pipelines.engine.model.builder import Model
from accel_pipelines.kernels.batch import Batch
from accel_pipelines.kernels.output import Logits
from accel_pipelines.parallel.team import check_stop, lend_team_to_torch

# On a CPU, about this many tokens' activations stay in the cache from layer to layer.
_ENCODER_TOKENS = {"cpu": 384}
_ENCODER_TOKENS_ELSEWHERE = 4096


class DecodeState:
    """Keys and values never move. Each sequence lists the slots of its ancestors, so that
    reordering beams, or adding and dropping prompts, touches only that table.

    A prompt's sequences lie together, and the n-th of them writes into the prompt's n-th row of
    blocks. So those of one prompt must keep to one length, if they are ever reordered.
    """

    def __init__(self, model: Model, cache: KVCache, rows: int) -> None:
        """`rows` is the most sequences that a prompt has."""
        self._model, self.cache, self._rows = model, cache, rows
        self._device = model.kernels.device
        # By prompt. All tables are padded with -1.
        self._source_slots: Array = np.empty((0, 0), np.int64)
        self._source_lengths: Array = np.empty(0, np.int64)
        self._blocks: Array = np.empty((0, rows, 0), np.int64)  # each block's first slot
        # By sequence.
        self._slot_table: Array = np.empty((0, 0), np.int64)
        self._lengths: Array = np.empty(0, np.int64)
        self._group(self._lengths)

    def add(self, sources: Sequence[Sequence[int]], sequences_each: int = 1) -> None:
        """Encode further prompts, whose empty sequences come last."""
        lengths = np.array([len(source) for source in sources], np.int64)
        blocks = (lengths + BLOCK - 1) // BLOCK
        taken = (self.cache.allocate(int(blocks.sum()))[:, None] + np.arange(BLOCK)).ravel()
        firsts = starts_of(blocks)[:-1] * BLOCK
        slots = [taken[first : first + n] for first, n in zip(firsts, lengths, strict=True)]
        self._encode(sources, lengths, np.concatenate(slots))

        new = len(sources) * sequences_each
        self._source_slots = with_rows(self._source_slots, slots, -1)
        self._source_lengths = np.concatenate([self._source_lengths, lengths])
        no_blocks = np.full((len(sources), *self._blocks.shape[1:]), -1)
        self._blocks = np.concatenate([self._blocks, no_blocks])
        self._slot_table = with_rows(self._slot_table, [()] * new, -1)
        self._lengths = np.concatenate([self._lengths, np.zeros(new, np.int64)])
        self._group(np.concatenate([np.diff(self._starts), [sequences_each] * len(sources)]))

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
        check_stop()
        lend_team_to_torch()
        sequence_ids, positions, starts = np.arange(len(self._lengths)), self._lengths, self._starts
        if counts is not None:
            sequence_ids, starts = sequence_ids.repeat(counts), starts_of(counts)[starts]
            positions = positions[sequence_ids] + ranks_within(counts)
        self._lengths = self._lengths + (1 if counts is None else counts)
        write_slots, device = self._reserve(sequence_ids, positions), self._device
        batch = Batch(
            on_device(self._model_tokens(tokens, sequence_ids), device),
            on_device(positions, device),
            on_device(starts, device),
            self._most_sequences if counts is None else int(np.diff(starts).max()),
            on_device(write_slots, device),
            on_device(sequence_ids, device),
            on_device(self._slot_table, device),
            on_device(self._source_slots, device),
            on_device(self._source_lengths, device),
            None if output_rows is None else on_device(output_rows, device),
        )
        hidden = self._model.decoder(batch, self.cache.tensor, self.cache.tensor)
        owners = sequence_ids if output_rows is None else sequence_ids[output_rows]
        return self._logits(hidden, owners, argmax_only)

    def select(self, parents: Array) -> None:
        """Sequence i now continues `parents[i]`. A prompt with none left gives its slots back."""
        self._lengths, self._slot_table = self._lengths[parents], self._slot_table[parents]
        counts = np.bincount(self._prompts[parents], minlength=len(self._source_lengths))
        if not (going := counts > 0).all():
            self.cache.free(self._source_slots[~going, ::BLOCK])
            self.cache.free(self._blocks[~going])
            self._keep(going)
        elif len(parents) == len(self._prompts) and counts.min() == self._most_sequences:
            return
        self._group(counts[going])

    def output_tokens(self, source: Sequence[int], columns: list[int]) -> list[int]:
        """The tokens that these columns of the logits stand for."""
        return columns

    def _model_tokens(self, columns: Array, sequence_ids: Array) -> Array:
        return columns

    def _logits(self, hidden: Tensor, sequence_ids: Array, argmax_only: bool) -> Logits:
        return self._model.output_layer(hidden, argmax_only)

    def _keep(self, going: Array) -> None:
        pages = (self._lengths.max(initial=0) + BLOCK - 1) // BLOCK
        self._slot_table = self._slot_table[:, : pages * BLOCK].copy()
        # A prompt keeps the blocks of its longest sequence, even if that has ended.
        pages = (self._blocks[going] >= 0).any(axis=(0, 1)).sum()
        self._blocks = self._blocks[going, :, :pages]
        self._source_lengths = self._source_lengths[going]
        self._source_slots = self._source_slots[going, : self._source_lengths.max(initial=0)]

    def _group(self, counts: Array) -> None:
        """`counts` has each prompt's number of sequences."""
        self._starts, self._most_sequences = starts_of(counts), int(counts.max(initial=0))
        self._prompts = np.arange(len(counts)).repeat(counts)
        self._block_rows = self._prompts * self._rows + ranks_within(counts)

    def _reserve(self, sequence_ids: Array, positions: Array) -> Array:
        """Each entry's slot, which now stands in the slot table too."""
        pages, offsets = np.divmod(positions, BLOCK)
        needed = int(pages.max()) + 1
        self._blocks = widened(self._blocks, needed, -1)
        self._slot_table = widened(self._slot_table, needed * BLOCK, -1)
        cells = self._block_rows[sequence_ids] * self._blocks.shape[2] + pages
        if len(missing := cells[self._blocks.take(cells) < 0]):
            missing = np.unique(missing)
            self._blocks.put(missing, self.cache.allocate(len(missing)))
        slots: Array = self._blocks.take(cells) + offsets
        self._slot_table[sequence_ids, positions] = slots
        return slots

    def _encode(self, sources: Sequence[Sequence[int]], lengths: Array, slots: Array) -> None:
        model, starts = self._model, starts_of(lengths)
        tokens = np.fromiter(chain.from_iterable(sources), np.int64)
        positions, heads = model.spec.encoder.positions, model.spec.decoder.stack.layer.heads
        unpositioned = positions.unpositioned_token if positions else -1
        at_once = _ENCODER_TOKENS.get(self._device.type, _ENCODER_TOKENS_ELSEWHERE)
        cuts = np.flatnonzero(np.diff(starts[:-1] // at_once)) + 1
        for first, last in pairwise([0, *cuts, len(sources)]):
            entries = slice(starts[first], starts[last])
            batch = encoder_batch(lengths[first:last], self._device, tokens[entries], unpositioned)
            own_slots = on_device(slots[entries], self._device)
            model.kernels.write_cache(self.cache.tensor, heads, own_slots, model.encoder(batch))
