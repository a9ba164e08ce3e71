"""A decoder-only model's last hidden state at every token, and the logits of such states."""

from collections.abc import Iterator, Sequence
from typing import cast

import numpy as np

from accel_pipelines.common.arrays import Array
from accel_pipelines.engine.config import EngineConfig
from accel_pipelines.engine.decode_state import DecodeState
from accel_pipelines.engine.kv_cache import BLOCK, KVCache
from accel_pipelines.engine.prompts import check_tokens, with_shared_prefixes
from accel_pipelines.engine.request import Prompt
from accel_pipelines.kernels.output import Logits
from accel_pipelines.kernels.runtime import Values
from accel_pipelines.models.model import Model
from accel_pipelines.parallel.team import check_stop


class _ReadingState(DecodeState):
    """For one batch. It keeps each slot's hidden state, so a shared prefix is read only once."""

    def __init__(self, model: Model, slots: int, config: EngineConfig) -> None:
        super().__init__(model, KVCache(model, slots), 1, config)
        self._written: list[Array] = []
        self._states: list[Array] = []

    def read(self, prompts: Sequence[Prompt]) -> Iterator[Array]:
        self.add(prompts)
        self.forward(np.array([each.prompt_tokens[-1] for each in prompts]), argmax_only=True)
        written, states = np.concatenate(self._written), np.concatenate(self._states)
        states /= self._model.spec.output_scale  # It is folded into the last norm.
        by_slot = np.empty(written.max() + 1, np.int64)
        by_slot[written] = np.arange(len(written))
        for prompt, slots in zip(prompts, self._slot_table, strict=True):
            yield states[by_slot[slots[: prompt.size]]]

    def _decode(self, entries: Array, output_rows: Array | None) -> Values:
        write_slots = entries[2]
        hidden = super()._decode(entries, np.arange(len(write_slots)))
        self._written.append(write_slots)
        self._states.append(self._model.runtime.fetch(hidden))
        return hidden

    def _logits(self, hidden: Values, sequence_ids: Array, argmax_only: bool) -> Logits:
        return cast(Logits, None)  # Nobody reads them.


def read_hidden_states(
    model: Model,
    sequences: Sequence[Sequence[int]],
    most_rows: int,
    most_slots: int,
    config: EngineConfig,
) -> list[Array]:
    """[tokens, width] for each sequence."""
    for tokens in sequences:
        check_tokens(tokens, model.spec.decoder.vocabulary, model.positions)
    prompts = [Prompt(index, (), 0, prompt_tokens=own) for index, own in enumerate(sequences)]
    prompts.sort(key=lambda prompt: tuple(prompt.prompt_tokens))  # So that prefixes meet.
    found: dict[int, Array] = {}
    for batch, slots in _batches(with_shared_prefixes(prompts), most_rows, most_slots):
        states = _ReadingState(model, slots, config).read(batch)
        found.update(zip((prompt.index for prompt in batch), states, strict=True))
    return [found[index] for index in range(len(found))]


def _batches(
    prompts: Sequence[Prompt], most_rows: int, most_slots: int
) -> Iterator[tuple[list[Prompt], int]]:
    """Each with the most slots that it takes."""
    batch: list[Prompt] = []
    slots = 0
    for prompt in prompts:
        whole = prompt.size + 2 * BLOCK
        if batch and (len(batch) == most_rows or slots + whole - prompt.shared > most_slots):
            yield batch, slots
            batch, slots = [], 0
        slots += whole - prompt.shared if batch else whole
        batch.append(prompt)
    if batch:
        yield batch, slots


def logits_of(model: Model, hidden: Array, config: EngineConfig) -> Array:
    """From [rows, width], by the output layer alone: without the family's scale or soft cap.

    Equal rows, as of a shared prefix, are multiplied once. Zeros stay zeros, in untouched pages.
    """
    spec, rows_of = model.spec, dict[bytes, list[int]]()
    for index in np.flatnonzero(hidden.any(axis=1)).tolist():
        rows_of.setdefault(hidden[index].tobytes(), []).append(index)
    groups, vocabulary = list(rows_of.values()), spec.decoder.vocabulary
    result = np.zeros((len(hidden), vocabulary), np.float32)
    most = max(min(config.scored_tokens, config.logits_bytes // (4 * vocabulary)), 1)
    for first in range(0, len(groups), most):
        check_stop()
        some = groups[first : first + most]
        logits = model.output_layer(hidden[[rows[0] for rows in some]])
        for rows, own in zip(some, model.runtime.fetch(logits.tensor()), strict=True):
            result[rows] = own
    return result
