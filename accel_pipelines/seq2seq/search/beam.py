"""Beam search with `generate`'s candidates, float32 scores and stopping rule."""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator

from accel_pipelines.compat import SORTS_SAMPLED_BEAMS
from accel_pipelines.generation import Hypothesis
from accel_pipelines.kernels.jit import Array
from accel_pipelines.kernels.scores import log_softmax, top_k, top_log_probabilities
from accel_pipelines.seq2seq.options import SearchOptions
from accel_pipelines.seq2seq.search.rules import Rules
from accel_pipelines.seq2seq.search.sampling import draw
from accel_pipelines.seq2seq.search.stepper import Stepper

_DEAD = np.float32(-1e9)  # `generate`'s score for a beam that only fills a place


class _Finished:
    """Each sentence's best complete hypotheses."""

    def __init__(self, sentences: int, beams: int) -> None:
        self.hypotheses: list[list[Hypothesis]] = [[] for _ in range(sentences)]
        self.to_beat = np.full(sentences, _DEAD)  # the worst score, once all places are taken
        self._beams = beams

    def add(self, sentence: int, hypothesis: Hypothesis) -> None:
        kept = self.hypotheses[sentence]
        kept.append(hypothesis)
        kept.sort(key=lambda other: -other.score)
        del kept[self._beams :]
        if len(kept) == self._beams:
            self.to_beat[sentence] = max(kept[-1].score, float(_DEAD))


def beam_search(
    stepper: Stepper, sentences: int, options: SearchOptions, streams: Sequence[Generator]
) -> list[list[Hypothesis]]:
    beams, rules = options.num_beams, Rules(options)
    ends = np.array(options.eos_token_id, np.int64)
    # Enough candidates that a full set of beams goes on, even if each also ends in every way.
    count = max(2, 1 + len(ends)) * beams
    finished = _Finished(sentences, beams)
    active: Array = np.arange(sentences)  # the original index of each sentence still here
    sequences = np.full((sentences * beams, 1), options.start_token, np.int64)
    totals = np.full((sentences, beams), _DEAD)
    totals[:, 0] = 0.0

    for generated in range(1, options.max_length):
        # At first all of a sentence's beams are alike, and one row stands for them.
        alike = beams if generated == 1 else 1
        scores = stepper.step(sequences[::alike, -1])
        if rules.only_ban(generated):
            banned = rules.banned(sequences[::alike], scores.shape[1])
            best = top_log_probabilities(scores, count, banned)
            candidates = _best_candidates(*(each.repeat(alike, axis=0) for each in best), totals, count)
        else:
            log_softmax(scores)
            scores = scores.repeat(alike, axis=0) if alike > 1 else scores
            rules.apply(sequences, scores)
            if options.do_sample:
                candidates = _drawn_candidates(scores, totals, count, [streams[i] for i in active])
            else:
                candidates = _best_candidates(*top_k(scores, count), totals, count)
        values, parents, tokens = candidates  # [sentences, candidates]
        parents += np.arange(len(active))[:, None] * beams

        last = generated + 1 == options.max_length
        ended = (tokens[:, :, None] == ends).any(axis=2) | last
        for place, rank in zip(*np.nonzero(ended[:, :beams]), strict=True):
            if last or values[place, rank] > _DEAD:
                path = [*sequences[parents[place, rank]].tolist(), int(tokens[place, rank])]
                score = values[place, rank] / generated**options.length_penalty
                finished.add(active[place], Hypothesis(path, float(score)))

        values = values + ended * _DEAD
        ranks = np.argsort(-values, axis=1, kind="stable")[:, :beams]
        kept = np.arange(len(active))[:, None], ranks
        totals, parents, tokens = values[kept], parents[kept], tokens[kept]
        going = _can_improve(totals[:, 0], finished.to_beat[active], generated, options)
        for place in np.flatnonzero(~going):
            # Rules that leave too few ways to end still owe the caller a full list.
            for beam in range(beams - len(finished.hypotheses[active[place]])):
                path = [*sequences[parents[place, beam]].tolist(), int(tokens[place, beam])]
                finished.add(active[place], Hypothesis(path, float(_DEAD)))
        if last or not going.any():
            break
        active, totals, parents = active[going], totals[going], parents[going].ravel()
        sequences = np.column_stack([sequences[parents], tokens[going].ravel()])
        stepper.select(parents // alike, np.flatnonzero(going))

    return [kept[: options.num_return_sequences] for kept in finished.hypotheses]


def _best_candidates(
    values: Array, tokens: Array, totals: Array, count: int
) -> tuple[Array, Array, Array]:
    """From each beam's best values and tokens."""
    per_beam = values.shape[1]
    values = (values + totals.reshape(-1, 1)).reshape(len(totals), -1)
    values, picks = top_k(values, count)
    tokens = np.take_along_axis(tokens.reshape(len(totals), -1), picks, axis=1)
    return values, picks // per_beam, tokens


def _drawn_candidates(
    scores: Array, totals: Array, count: int, streams: Sequence[Generator]
) -> tuple[Array, Array, Array]:
    joint = (scores + totals.reshape(-1, 1)).reshape(len(totals), -1)
    count = min(count, joint.shape[1])
    picks = np.stack([draw(row, count, stream) for row, stream in zip(joint, streams, strict=True)])
    if SORTS_SAMPLED_BEAMS:
        order = np.argsort(-np.take_along_axis(joint, picks, axis=1), axis=1, kind="stable")
        picks = np.take_along_axis(picks, order, axis=1)
    parents, tokens = np.divmod(picks, scores.shape[1])
    return np.take_along_axis(joint, picks, axis=1), parents, tokens


def _can_improve(best: Array, to_beat: Array, generated: int, options: SearchOptions) -> Array:
    never = options.early_stopping == "never" and options.length_penalty > 0
    horizon = options.max_length - 1 if never else generated
    hopeful: Array = (best / horizon**options.length_penalty > to_beat) & (best > _DEAD)
    return hopeful & (to_beat == _DEAD) if options.early_stopping is True else hopeful
