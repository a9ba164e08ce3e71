"""From people's pairs to all that training needs, which a stopped run keeps."""

import math
import time
from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

from accel_pipelines.adaptation.base_model import BaseModel
from accel_pipelines.adaptation.cleaning import FEWEST_PAIRS, REASONS, SortedPairs
from accel_pipelines.adaptation.training_set import examples_of, training_set
from accel_pipelines.adaptation.work_folder import PLAN, STATE, WorkFolder
from accel_pipelines.common.digests import digest_of
from accel_pipelines.evaluation.references import References, TextPair, left_out_in_words
from accel_pipelines.evaluation.scores import FEWEST_TEXTS
from accel_pipelines.translate.model import Query
from accel_pipelines.translate.on_engine.sentence_model import ForcedTokens
from accel_pipelines.translate.protect.tags import Syntax

_LEARNING_TO_TRANSLATING = 4  # A pair takes at least this many times as long, on any machine.
# Of a model's description, what another machine or option may change without harm.
_INCIDENTAL = "accelerator", "precision"


@dataclass(frozen=True)
class TrainingPlan:
    held_back: list[TextPair]
    outputs_before: list[str]
    judging_seconds: float
    pairs: int
    examples: list[ForcedTokens]
    vocabulary: list[int] | None
    left_out: dict[str, int]

    def as_stored(self) -> dict[str, Any]:
        held_back = [(*each[:2], each.syntax.name, each.context) for each in self.held_back]
        return vars(self) | {"held_back": held_back, "examples": list(map(tuple, self.examples))}

    @classmethod
    def from_stored(cls, stored: dict[str, Any]) -> "TrainingPlan":
        held_back = [TextPair(s, t, Syntax[name], c) for s, t, name, c in stored["held_back"]]
        examples = list(map(ForcedTokens._make, stored["examples"]))
        return replace(cls(**stored), held_back=held_back, examples=examples)


def check_enough(count: int, least: int, what: str, left_out: Counter[str]) -> None:
    if count < least:
        raise ValueError(
            f"There are only {count:,} {what}, and adapting needs {least} or more. "
            f"{left_out_in_words(left_out, REASONS)}".strip()
        )


def prepared(
    references: References, model: BaseModel, patterns: list[str], work: WorkFolder, deadline: float
) -> TrainingPlan:
    settings = model.sentence_model.description().items()
    facts = {
        "the translations have changed": digest_of([each[:2] for each in references.pairs]),
        "the model has changed": digest_of(
            [each for each in settings if each[0] not in _INCIDENTAL]
        ),
        "the protected spans have changed": digest_of(patterns),
    }
    if not work.has(STATE):  # Nothing has been learnt, so nothing is lost.
        work.clear()
        new = _prepare(references, model, deadline)
        work.save(PLAN, (facts, new.as_stored()))
        return new
    before, stored = work.load(PLAN)
    if changes := [name for name in facts if facts[name] != before[name]]:
        raise work.refusal(" and ".join(changes))
    return TrainingPlan.from_stored(stored)


def _prepare(references: References, model: BaseModel, deadline: float) -> TrainingPlan:
    left_out, sentences = Counter(references.left_out), model.sentence_model
    pairs = SortedPairs(references.pairs, (sentences.source, sentences.target), left_out)
    held_back = pairs.hold_back()
    check_enough(len(held_back), FEWEST_TEXTS, "sound pairs", left_out)
    start = time.monotonic()
    model.outputs(held_back[:1])  # It packs the weights, as it will for each check.
    packed, before = time.monotonic(), model.outputs(held_back)
    for_a_pair = _LEARNING_TO_TRANSLATING * ((now := time.monotonic()) - packed) / len(held_back)
    in_time = math.inf if deadline == math.inf else max((deadline - now) / for_a_pair, FEWEST_PAIRS)

    examples = examples_of(learnt := pairs.rest(in_time), model.text_translator, left_out)
    check_enough(len(examples), FEWEST_PAIRS - FEWEST_TEXTS, "sentences to learn", left_out)
    # A decoder would take long over them, and its output layer is a small part of its work.
    queries = [] if model.is_decoder_only else [Query(source) for source, _ in examples]
    own = [each.text for each in sentences.translate(queries)] if queries else None
    found = training_set(examples, sentences, own, left_out)
    check_enough(len(found.examples), 1, "sentences that fit the model", left_out)
    judging = now - packed + min(packed - start, now - packed)  # The first may have compiled.
    return TrainingPlan(held_back, before, judging, len(learnt), *found, dict(+left_out))
