"""The logits processors that name their tokens: biases, penalties, bans and forced tokens."""

from typing import Any

import numpy as np

from accel_pipelines.common.arrays import Array
from accel_pipelines.kernels.cpu.decoding.tables import LoopTables, SearchRules, StepArrays
from accel_pipelines.kernels.cpu.jit import helper, routine
from accel_pipelines.kernels.cpu.simd.vec import lowest_lane


@helper
def has(tokens: Array, token: int) -> bool:
    is_there = False
    for each in tokens:
        is_there |= each == token
    return is_there


@helper
def _add(marks: Array, biases: Array, token: int, bias: float) -> None:
    word, bit = token >> 6, 1 << (token & 63)
    biases[token] = biases[token] + bias if marks[word] & bit and bias != -np.inf else bias
    marks[word] |= bit


@routine
def _ban(marks: Array, biases: Array, tokens: Array) -> None:
    for token in tokens:
        _add(marks, biases, token, -np.inf)


@helper
def _is_begun(tokens: Array, phrase: Array) -> bool:
    """Whether all of it but the last token ends them."""
    back = 1
    while back < min(len(phrase), len(tokens) + 1) and phrase[-1 - back] == tokens[-back]:
        back += 1
    return back == len(phrase)


@routine
def _ban_ngrams(marks: Array, biases: Array, tokens: Array, text: Array, size: int) -> None:
    for start in range(len(text) - size + 1 if size else 0):
        if _is_begun(tokens, text[start : start + size]):
            _add(marks, biases, text[start + size - 1], -np.inf)


@routine
def _mark(rules: SearchRules, prompt: Any, tokens: Array, source: Array, step: StepArrays) -> None:
    marks, biases, length = step.marks, step.biases, len(tokens)
    for index in range(len(rules.phrases)):
        phrase = rules.phrases[index]
        while phrase[0] < 0:
            phrase = phrase[1:]
        if len(phrase) <= length + rules.phrases_see_start_token and _is_begun(tokens, phrase):
            _add(marks, biases, phrase[-1], rules.phrase_biases[index])
    for at in range(length if rules.repetition_penalty != 1.0 else 0):
        _add(marks, biases, tokens[at], 0.0)
        step.repeats[tokens[at] >> 6] |= 1 << (tokens[at] & 63)
    _ban(marks, biases, rules.never)
    if length == prompt.prompt_length + (prompt.prompt_length == 1 and rules.has_forced_first):
        _ban(marks, biases, rules.never_first)
    if length < max(rules.min_length, prompt.prompt_length + rules.min_new_tokens):
        _ban(marks, biases, rules.end_tokens)
    _ban_ngrams(marks, biases, tokens, tokens, rules.ngram_size)
    _ban_ngrams(marks, biases, tokens, source, rules.source_ngram_size)


@routine
def note_edits(
    rules: SearchRules, tables: LoopTables, place: int, row: int, step: StepArrays, entry: int
) -> None:
    """Of one row, after those of the entry before."""
    prompt, edits, marks, biases = tables.places[place], step.edits, step.marks, step.biases
    forced = tables.forced_first[place, : tables.forced_first.shape[1] * (prompt.length == 1)]
    if len(rules.forced_last) and prompt.length == prompt.limit - 1:
        forced = rules.forced_last
    edits.is_forced[entry] = len(forced) > 0
    for token in forced:
        if not has(rules.never, token):
            _add(marks, biases, token, 1.0)
    if not len(forced):
        source = tables.source_tokens[place, : prompt.read_length]
        _mark(rules, prompt, tables.tokens[row, : prompt.length], source, step)
    count = edits.starts[entry]
    for word in range(len(marks)):
        while marks[word]:
            bit = lowest_lane(marks[word])
            edits.tokens[count], edits.biases[count] = 64 * word + bit, biases[64 * word + bit]
            is_repeated = step.repeats[word] >> bit & 1
            edits.penalties[count] = rules.repetition_penalty if is_repeated else 1.0
            marks[word], count = marks[word] & (marks[word] - 1), count + 1
        step.repeats[word] = 0
    edits.starts[entry + 1] = count
