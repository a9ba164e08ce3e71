"""Chooses tokens on a GPU, which the host waits for only once in several steps.

Which beams go on does not depend on those that have ended. So the device runs ahead, and the host
then works through those steps' choices, and finds out which sentences are done.
"""

from collections import deque
from collections.abc import Sequence

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from accel_pipelines.common.compat import SORTS_SAMPLED_BEAMS
from accel_pipelines.engine.options import SearchOptions
from accel_pipelines.engine.search.device_processors import DeviceLogitsProcessors, drawn
from accel_pipelines.engine.search.protocols import (
    DEAD,
    Candidates,
    Steppable,
    not_finite,
    nothing_to_sample,
)
from accel_pipelines.kernels.cpu.jit import Array

STEPS_AHEAD = 8


class DeviceSampler:
    """Implements `Sampler`, on a stepper that takes and gives tensors."""

    def __init__(
        self,
        stepper: Steppable,
        sentences: int,
        options: SearchOptions,
        streams: Sequence[Generator],
        device: torch.device,
    ) -> None:
        self._stepper, self._options, self._streams = stepper, options, streams
        self._device, self._rules = device, DeviceLogitsProcessors(options, device)
        self._ends = torch.tensor(options.eos_token_id, dtype=torch.int64, device=device)
        self._ready: deque[tuple[Array, ...]] = deque()
        self._going: Array = np.arange(sentences)  # among those that the device last ran

    def tokens(self, sequences: Array) -> tuple[Array, Array]:
        values, _, tokens = self.candidates(sequences, np.zeros((len(sequences), 1), np.float32))
        return tokens[:, 0], values[:, 0]

    def candidates(self, sequences: Array, totals: Array) -> Candidates:
        if not self._ready:
            self._run_ahead(sequences, totals)
        values, parents, tokens, finite = (each[self._going] for each in self._ready.popleft())
        if not finite.all():
            raise not_finite()
        if self._options.do_sample and not (values > -np.inf).any(axis=1).all():
            raise nothing_to_sample()
        return values, parents, tokens

    def select(self, parents: Array, survivors: Array) -> None:
        self._going = self._going[survivors]
        if self._streams:
            self._streams = [self._streams[survivor] for survivor in survivors]

    def _run_ahead(self, host_sequences: Array, host_totals: Array) -> None:
        options, (groups, beams), length = self._options, host_totals.shape, host_sequences.shape[1]
        steps = min(STEPS_AHEAD, max(options.max_length - length, 1))
        rows = self._going[:, None] * beams + np.arange(beams)
        rows = rows // beams if length == 1 else rows  # The stepper starts with one for each.
        self._stepper.select(self._send(rows.ravel()), self._going)
        self._going = np.arange(groups)
        sequences, totals = self._send(host_sequences), self._send(host_totals)
        shape = steps, options.candidates if beams > 1 else 1
        chances = self._send(np.array([stream.random(shape) for stream in self._streams]))

        chosen = []
        for step in range(steps):
            logits = self._stepper.step(sequences[:, -1])
            finite = logits.amax(dim=1).isfinite().view(groups, beams)
            own = chances[:, step] if options.do_sample else None
            values, parents, tokens = self._choose(logits, sequences, totals, own)
            chosen.append((values, parents, tokens, finite))
            if beams > 1:
                totals, rows_kept, tokens = self._next_beams(values, parents, tokens)
                sequences = sequences[rows_kept]
                self._stepper.select(rows_kept, self._going)
            sequences = torch.cat([sequences, tokens.reshape(-1, 1)], dim=1)
        fetched = (torch.stack(each).cpu().numpy() for each in zip(*chosen, strict=True))
        self._ready.extend(zip(*fetched, strict=True))

    def _choose(
        self, logits: Tensor, sequences: Tensor, totals: Tensor, chances: Tensor | None
    ) -> tuple[Tensor, Tensor, Tensor]:
        groups, beams = totals.shape
        if beams == 1:
            scores = self._rules.apply(sequences, logits).log_softmax(1)
            scores = scores.nan_to_num(-torch.inf, neginf=-torch.inf)  # if all were banned
        else:
            scores = self._rules.apply(sequences, logits.log_softmax(1)) + totals.view(-1, 1)
        joint = scores.view(groups, -1)
        count = min(self._options.candidates, joint.shape[1]) if beams > 1 else 1
        if chances is not None:
            values, picks = drawn(joint, chances[:, :count])
        else:  # As in `generate`, the lowest token wins a greedy tie, which `topk` leaves open.
            values, picks = joint.topk(count) if beams > 1 else joint.max(1, keepdim=True)
        if chances is not None and SORTS_SAMPLED_BEAMS:
            values, order = values.sort(descending=True, stable=True)
            picks = picks.gather(1, order)
        return values, picks // scores.shape[1], picks % scores.shape[1]

    def _next_beams(
        self, values: Tensor, parents: Tensor, tokens: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The same choice as `beam_search` will make: (totals, rows, tokens)."""
        beams = self._options.num_beams
        ended = (tokens[:, :, None] == self._ends).any(dim=2)
        totals, ranks = (values + ended * float(DEAD)).sort(descending=True, stable=True)
        first_rows = torch.arange(len(values), device=self._device)[:, None] * beams
        rows = first_rows + parents.gather(1, ranks[:, :beams])
        return totals[:, :beams].contiguous(), rows.flatten(), tokens.gather(1, ranks[:, :beams])

    def _send(self, array: Array) -> Tensor:
        return torch.from_numpy(array).to(self._device)
