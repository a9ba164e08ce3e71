"""The end of a step: each prompt goes on with its rows' best tokens, or ends."""

from typing import NamedTuple

import numpy as np

from accel_pipelines.common.arrays import Array
from accel_pipelines.kernels.cpu.decoding.processors import has
from accel_pipelines.kernels.cpu.decoding.tables import (
    ENDED,
    ENTRIES,
    IS_NOT_FINITE,
    LoopTables,
    SearchRules,
    StepArrays,
    copy_values,
)
from accel_pipelines.kernels.cpu.jit import helper, routine
from accel_pipelines.kernels.cpu.linking import shared_routine
from accel_pipelines.kernels.cpu.logits.choosing import clear, offer
from accel_pipelines.kernels.cpu.logits.sweep import BestTokens
from accel_pipelines.kernels.output import DEAD


class _Candidates(NamedTuple):
    """A prompt's candidates, and then those of them that become its beams. The best come first."""

    values: Array
    picks: Array  # which count through its beams' best tokens
    totals: Array
    kept: Array
    copies: Array  # [beams, positions]


@routine
def _finish(
    tables: LoopTables,
    place: int,
    beams: int,
    row: int,
    token: int,
    score: float,
    confidence: float,
) -> None:
    """The hypothesis goes behind its equals, and the worst of too many is dropped."""
    prompt, first, kept = tables.places[place], place * beams, tables.hypotheses
    at = first + prompt.finished
    while at > first and score > kept[at - 1].score:
        if at < first + beams:
            kept[at] = kept[at - 1]
            own = tables.hypothesis_tokens
            copy_values(own[at - 1], own[at], 0, kept[at].length)
        at -= 1
    if at < first + beams:
        kept[at].length, kept[at].score, kept[at].confidence = prompt.length + 1, score, confidence
        copy_values(tables.tokens[row], tables.hypothesis_tokens[at], 0, prompt.length)
        tables.hypothesis_tokens[at, prompt.length] = token
    prompt.finished = min(prompt.finished + 1, beams)


@routine
def _go_on_greedily(
    rules: SearchRules, tables: LoopTables, place: int, score: float, token: int
) -> bool:
    prompt = tables.places[place]
    prompt.total += score if rules.query.normalizes_after else 0.0
    if has(rules.last_tokens, token) or prompt.length + 1 >= prompt.limit:
        mean = prompt.total / (prompt.length + 1 - prompt.prompt_length)
        _finish(tables, place, 1, place, token, mean, mean)
        return False
    tables.tokens[place, prompt.length] = token
    return True


@helper
def _parent_and_token(best: BestTokens, pick: int) -> tuple[int, int]:
    """At first, one row stands for all of a prompt's beams."""
    beam, rank = divmod(pick, best.tokens.shape[1])
    parent = min(beam, len(best.tokens) - 1)
    return parent, best.tokens[parent, rank]


@helper
def _can_improve(rules: SearchRules, tables: LoopTables, place: int, best: float) -> bool:
    prompt, to_beat = tables.places[place], DEAD
    if prompt.finished == rules.beams:
        to_beat = max(np.float32(tables.hypotheses[(place + 1) * rules.beams - 1].score), DEAD)
    horizon = prompt.limit if rules.hopes_until_the_limit else prompt.length + 1
    penalty = np.float32(float(horizon - prompt.prompt_length) ** rules.length_penalty)
    is_hopeful = best / penalty > to_beat and best > DEAD
    return bool(is_hopeful and not (rules.stops_early and to_beat != DEAD))


@routine
def _follow_parents(
    table: Array, best: BestTokens, span: tuple[int, int], room: _Candidates
) -> None:
    """In a `span` of the positions of one prompt's rows."""
    for beam in range(len(best.tokens)):
        copy_values(table[beam], room.copies[beam], *span)
    for beam in range(len(room.kept)):
        parent, _ = _parent_and_token(best, room.picks[room.kept[beam]])
        if parent != beam:
            copy_values(room.copies[parent], table[beam], *span)


@routine
def _go_on_with_beams(
    rules: SearchRules, tables: LoopTables, place: int, best: BestTokens, room: _Candidates
) -> bool:
    prompt, beams, first = tables.places[place], rules.beams, place * rules.beams
    (values, picks, totals, kept, _), count = room, best.values.shape[1]
    clear(values, picks)
    for beam in range(beams):
        own, total = best.values[min(beam, len(best.values) - 1)], tables.totals[first + beam]
        for rank in range(count):
            offer(values, picks, own[rank] + total, beam * count + rank)

    generated, is_last = prompt.length + 1 - prompt.prompt_length, prompt.length + 1 >= prompt.limit
    clear(totals, kept)
    for rank in range(len(values)):
        parent, token = _parent_and_token(best, picks[rank])
        has_ended, total = is_last or has(rules.last_tokens, token), values[rank]
        if has_ended and rank < beams and (is_last or total > DEAD):
            score = np.float64(total / np.float32(float(generated) ** rules.length_penalty))
            _finish(tables, place, beams, first + parent, token, score, total / generated)
        offer(totals, kept, total + DEAD if has_ended else total, rank)

    if is_last or not _can_improve(rules, tables, place, totals[0]):
        # Bans that leave too few ways to end still owe the caller a full list.
        for beam in range(beams - prompt.finished):
            parent, token = _parent_and_token(best, picks[kept[beam]])
            _finish(tables, place, beams, first + parent, token, np.float64(DEAD), np.float64(DEAD))
        return False
    span = prompt.prompt_length - 1 if prompt.rows == beams else 0, prompt.length
    _follow_parents(tables.tokens[first:], best, span, room)
    _follow_parents(tables.slots[first:], best, span, room)
    for beam in range(beams):
        _, tables.tokens[first + beam, prompt.length] = _parent_and_token(best, picks[kept[beam]])
        tables.totals[first + beam] = totals[beam]
    return True


@shared_routine
def close_step(rules: SearchRules, tables: LoopTables, step: StepArrays) -> None:
    """It leaves the number of the next step's entries in their counter."""
    beams, counters, (values, tokens) = rules.beams, step.counters, step.found
    for entry in range(counters[ENTRIES]):
        counters[IS_NOT_FINITE] |= np.isnan(values[entry, 0])
    if counters[IS_NOT_FINITE]:
        return
    count = min(rules.candidates, beams * values.shape[1])
    room = _Candidates(
        np.empty(count, np.float32), np.empty(count, np.int64), np.empty(beams, np.float32),
        np.empty(beams, np.int64), np.empty((beams, tables.tokens.shape[1]), np.int64),
    )  # fmt: skip
    entry = going = 0
    for place in range(len(tables.places)):
        prompt = tables.places[place]
        if not prompt.rows:
            continue
        best = BestTokens(values[entry : entry + prompt.rows], tokens[entry : entry + prompt.rows])
        if beams == 1:
            goes_on = _go_on_greedily(rules, tables, place, values[entry, 0], tokens[entry, 0])
        else:
            goes_on = _go_on_with_beams(rules, tables, place, best, room)
        entry, going = entry + prompt.rows, going + beams * goes_on
        prompt.rows, prompt.length = beams * goes_on, prompt.length + 1
        counters[ENDED] += not goes_on
    counters[ENTRIES] = going
