"""Beam search with `generate`'s candidates, float32 scores and stopping rule."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from accel_pipelines.common.arrays import Array
from accel_pipelines.engine.options import SearchOptions
from accel_pipelines.engine.request import Prompt
from accel_pipelines.engine.search.base import Running, Search
from accel_pipelines.engine.search.sampler import best_first
from accel_pipelines.kernels.output import DEAD, Logits


class BeamSearch(Search):
    def __init__(self, options: SearchOptions) -> None:
        super().__init__(options)
        self._beams = options.num_beams
        self._rows: Array = np.empty((0, self._beams), np.int64)  # each beam's
        self._totals: Array = np.empty((0, self._beams), np.float32)
        self._to_beat: Array = np.empty(0, np.float32)  # the worst score, once all places are taken

    def add(self, prompts: Sequence[Prompt]) -> None:
        """At first one row stands for all of a prompt's beams."""
        rows = len(self.sequences.lengths) + np.arange(len(prompts))
        super().add(prompts)
        totals = np.full((len(prompts), self._beams), DEAD)
        totals[:, 0] = 0.0
        self._rows = np.concatenate([self._rows, rows[:, None].repeat(self._beams, axis=1)])
        self._totals = np.concatenate([self._totals, totals])
        self._to_beat = np.concatenate([self._to_beat, np.full(len(prompts), DEAD)])

    def step(self, logits: Logits) -> tuple[Array | None, list[Running]]:
        beams, sequences = self._beams, self.sequences
        values, parents, tokens = self._sampler.candidates(
            logits, sequences, self._rows, self._totals
        )
        if self.options.with_confidence:
            sequences.allowed_mass[:] += self._sampler.allowed_mass
        first = self._rows[:, 0]
        generated = (sequences.lengths + 1 - sequences.prompt_lengths)[first]  # with this step's
        limits = (sequences.limits - sequences.prompt_lengths)[first]
        last = generated >= limits
        ended = self._would_end(parents, tokens) | last[:, None]
        for place, rank in np.argwhere(ended[:, :beams]).tolist():
            if last[place] or values[place, rank] > DEAD:
                total, count, parent = (
                    values[place, rank],
                    int(generated[place]),
                    parents[place, rank],
                )
                score = total / count**self.options.length_penalty
                confidence = float(total - sequences.allowed_mass[parent]) / count
                self._finish(place, parent, tokens[place, rank], score, confidence)

        values = values + ended * DEAD
        kept = np.arange(len(values))[:, None], best_first(values)[:, :beams]
        self._totals, parents, tokens = values[kept], parents[kept], tokens[kept]
        going, done = self._can_improve(generated, limits) & ~last, []
        for place in np.flatnonzero(~going).tolist():
            done.append(running := self.running[place])
            # Bans that leave too few ways to end still owe the caller a full list.
            for beam in range(beams - len(running.hypotheses)):
                self._finish(place, parents[place, beam], tokens[place, beam], DEAD, float(DEAD))
            del running.hypotheses[self.options.num_return_sequences :]
        if done:
            self._keep(going)
            parents, tokens = parents[going], tokens[going]
        self.sequences = sequences.rows(parents.ravel()).continued(tokens.ravel())
        self._rows = np.arange(parents.size).reshape(parents.shape)
        return parents.ravel(), done

    def keep(self, going: Array) -> Array:
        self._keep(going)
        rows = self._rows.ravel()
        self.sequences = self.sequences.rows(rows)
        self._rows = np.arange(rows.size).reshape(self._rows.shape)
        return rows

    def _keep(self, going: Array) -> None:
        self.running = list(compress(self.running, going))
        self._rows, self._totals = self._rows[going], self._totals[going]
        self._to_beat = self._to_beat[going]

    def _finish(
        self, place: int, parent: int, token: int, score: np.floating, confidence: float
    ) -> None:
        kept = self.running[place].hypotheses
        found = self.sequences.hypothesis(parent, float(score), int(token))
        kept.append(replace(found, confidence=confidence))
        kept.sort(key=lambda other: -other.score)
        del kept[self._beams :]
        if len(kept) == self._beams:
            self._to_beat[place] = max(kept[-1].score, float(DEAD))

    def _can_improve(self, generated: Array, limits: Array) -> Array:
        options, best = self.options, self._totals[:, 0]
        never = options.early_stopping == "never" and options.length_penalty > 0
        horizons = (limits if never else generated).tolist()
        penalties = np.array([each**options.length_penalty for each in horizons], np.float32)
        hopeful: Array = (best / penalties > self._to_beat) & (best > DEAD)
        return hopeful & (self._to_beat == DEAD) if options.early_stopping is True else hopeful
