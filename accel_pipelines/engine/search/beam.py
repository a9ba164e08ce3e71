"""Beam search with `generate`'s candidates, float32 scores and stopping rule."""

import numpy as np

from accel_pipelines.engine.options import SearchOptions
from accel_pipelines.engine.request import Hypothesis
from accel_pipelines.engine.search.protocols import DEAD, Sampler
from accel_pipelines.kernels.cpu.jit import Array


class _Finished:
    """Each sentence's best complete hypotheses."""

    def __init__(self, sentences: int, beams: int) -> None:
        self.hypotheses: list[list[Hypothesis]] = [[] for _ in range(sentences)]
        self.to_beat = np.full(sentences, DEAD)  # the worst score, once all places are taken
        self._beams = beams

    def add(self, sentence: int, hypothesis: Hypothesis) -> None:
        kept = self.hypotheses[sentence]
        kept.append(hypothesis)
        kept.sort(key=lambda other: -other.score)
        del kept[self._beams :]
        if len(kept) == self._beams:
            self.to_beat[sentence] = max(kept[-1].score, float(DEAD))


def beam_search(sampler: Sampler, sentences: int, options: SearchOptions) -> list[list[Hypothesis]]:
    beams, ends = options.num_beams, np.array(options.eos_token_id, np.int64)
    finished = _Finished(sentences, beams)
    active: Array = np.arange(sentences)  # the original index of each sentence still here
    sequences = np.full((sentences * beams, 1), options.start_token, np.int64)
    totals = np.full((sentences, beams), DEAD)
    totals[:, 0] = 0.0

    for generated in range(1, options.max_length):
        values, parents, tokens = sampler.candidates(sequences, totals)
        parents += np.arange(len(active))[:, None] * beams

        last = generated + 1 == options.max_length
        ended = (tokens[:, :, None] == ends).any(axis=2) | last
        for place, rank in zip(*np.nonzero(ended[:, :beams]), strict=True):
            if last or values[place, rank] > DEAD:
                path = [*sequences[parents[place, rank]].tolist(), int(tokens[place, rank])]
                score = values[place, rank] / generated**options.length_penalty
                finished.add(active[place], Hypothesis(path, float(score)))

        values = values + ended * DEAD
        ranks = np.argsort(-values, axis=1, kind="stable")[:, :beams]
        kept = np.arange(len(active))[:, None], ranks
        totals, parents, tokens = values[kept], parents[kept], tokens[kept]
        going = _can_improve(totals[:, 0], finished.to_beat[active], generated, options)
        for place in np.flatnonzero(~going):
            # Bans that leave too few ways to end still owe the caller a full list.
            for beam in range(beams - len(finished.hypotheses[active[place]])):
                path = [*sequences[parents[place, beam]].tolist(), int(tokens[place, beam])]
                finished.add(active[place], Hypothesis(path, float(DEAD)))
        if last or not going.any():
            break
        active, totals, parents = active[going], totals[going], parents[going].ravel()
        sequences = np.column_stack([sequences[parents], tokens[going].ravel()])
        sampler.select(parents, np.flatnonzero(going))

    return [kept[: options.num_return_sequences] for kept in finished.hypotheses]


def _can_improve(best: Array, to_beat: Array, generated: int, options: SearchOptions) -> Array:
    never = options.early_stopping == "never" and options.length_penalty > 0
    horizon = options.max_length - 1 if never else generated
    hopeful: Array = (best / horizon**options.length_penalty > to_beat) & (best > DEAD)
    return hopeful & (to_beat == DEAD) if options.early_stopping is True else hopeful
