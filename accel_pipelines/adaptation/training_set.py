"""Pairs as the tokens that a job would give the model, and those that it should then write."""

import random
import statistics
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from accel_pipelines.evaluation.references import TextPair
from accel_pipelines.evaluation.scores import Metric
from accel_pipelines.translate.model import Example, Query
from accel_pipelines.translate.on_engine.sentence_model import ForcedTokens, SentenceModel
from accel_pipelines.translate.text_translator import TextTranslator

Batch = Sequence[ForcedTokens]
ENOUGH_STEPS, _MOST_EPOCHS = 300, 4
_LONGEST = 256  # tokens of an output
_TOKENS_IN_A_BATCH = 800  # with padding, on both sides
_SORTED_TOGETHER = 1024  # examples
_LEAST_AGREEMENT, _JUDGED_LENGTH = 1 / 3, 40  # to the median chrF; characters


class _TrainingSet(NamedTuple):
    examples: list[ForcedTokens]
    # The output's tokens, if these are enough: the examples' own, and their rivals.
    vocabulary: list[int] | None


def examples_of(
    pairs: Sequence[TextPair], translator: TextTranslator, left_out: Counter[str]
) -> list[Example]:
    found: dict[Example, None] = {}
    for pair in pairs:
        own = translator.examples(pair.source, pair.translation, pair.syntax)
        left_out["unfit"] += not (own and all(own))
        found |= dict.fromkeys(filter(None, own))
    return list(found)


def training_set(
    examples: Sequence[Example],
    model: SentenceModel,
    own_outputs: Sequence[str] | None,
    left_out: Counter[str],
) -> _TrainingSet:
    """`own_outputs` are the model's for the same sentences.

    A softmax over the examples' tokens alone would never unlearn a wrong word that no example has.
    The words that the model would write are those that it must be able to choose against.
    """
    queries = [Query(source) for source, _ in examples]
    forced = model.forced_tokens(
        [(own, text) for own, (_, text) in zip(queries, examples, strict=True)]
    )
    misaligned = _misaligned(examples, own_outputs) if own_outputs else set()
    fitting = [own for at, own in enumerate(forced) if at not in misaligned]
    kept = [own for own in fitting if len(own.output) <= min(_LONGEST, 2 * model.longest)]
    left_out.update(misaligned=len(misaligned), unfit=len(fitting) - len(kept))
    if own_outputs is None:
        return _TrainingSet(kept, None)
    rivals = model.forced_tokens(list(zip(queries, own_outputs, strict=True)))
    tokens = {token for own in (*kept, *rivals) for token in own.output}
    return _TrainingSet(kept, sorted(tokens))


def _misaligned(examples: Sequence[Example], own_outputs: Sequence[str]) -> set[int]:
    """Long sentences whose translation has far less in common with the model's than is usual."""
    chrf = Metric.chrf([TextPair(*each) for each in examples])
    scores = {
        at: chrf.score(counts)
        for at, counts in enumerate(chrf.counts(own_outputs))
        if len(examples[at][0]) >= _JUDGED_LENGTH
    }
    least = _LEAST_AGREEMENT * statistics.median(scores.values()) if scores else 0
    return {at for at, score in scores.items() if score < least}


def epochs_of(examples: Sequence[ForcedTokens]) -> list[list[Batch]]:
    """A few examples are gone through several times."""
    generator = random.Random(0)
    first = _epoch(examples, generator)
    count = min(round(ENOUGH_STEPS / len(first)), _MOST_EPOCHS)
    return [first, *(_epoch(examples, generator) for _ in range(count - 1))]


def _epoch(examples: Sequence[ForcedTokens], generator: random.Random) -> list[Batch]:
    """Each batch has examples of about one length, so that little of it is padding."""
    shuffled, batches = generator.sample(examples, len(examples)), list[Batch]()
    for first in range(0, len(shuffled), _SORTED_TOGETHER):
        batches += _filled(sorted(shuffled[first : first + _SORTED_TOGETHER], key=_sorting_key))
    return generator.sample(batches, len(batches))


def _sorting_key(example: ForcedTokens) -> tuple[int, int]:
    return (len(example.given) + len(example.output)) // 2, len(example.source)


def _filled(examples: Sequence[ForcedTokens]) -> Iterator[Batch]:
    batch: list[ForcedTokens] = []
    for example in examples:
        if batch and _padded_size([*batch, example]) > _TOKENS_IN_A_BATCH:
            yield batch
            batch = []
        batch.append(example)
    yield batch


def _padded_size(batch: Batch) -> int:
    source = max(len(each.source) for each in batch)
    return len(batch) * (source + max(len(each.given) + len(each.output) for each in batch))
