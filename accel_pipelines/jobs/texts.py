"""`translate_texts`: the care of a file job, for texts in memory."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from typing import Any

from accel_pipelines.errors import warn
from accel_pipelines.jobs.formats.glossary import GlossarySource, glossary_from
from accel_pipelines.jobs.formats.lines import LONGEST_RECORD
from accel_pipelines.jobs.memory import Memory, temporary_database
from accel_pipelines.jobs.report import counted
from accel_pipelines.jobs.scheduler import Scheduler
from accel_pipelines.jobs.steps import Steps, together
from accel_pipelines.jobs.text.translator import TextTranslator, Translation
from accel_pipelines.jobs.workers import ThisProcess
from accel_pipelines.pipelines.inputs import check_collection, checked_text, items_of
from accel_pipelines.pipelines.sentence_model import SentenceModel
from accel_pipelines.pipelines.translation import sentence_model

OnFlag = Callable[[dict[str, Any]], object]


def translate_texts(
    pipe: Any,
    texts: Iterable[Any],
    *,
    split: bool = True,
    glossary: GlossarySource = None,
    on_flag: OnFlag | None = None,
    **keywords: Any,
) -> Iterator[Any]:
    """Lazily yield each text's translation. A missing value (None, NaN, NA) is yielded as it is.

    Args:
        split: Whether to translate sentence by sentence.
        glossary: Terms with their translations, or a CSV file of them.
        on_flag: Called for each doubtful result, with its `index`, `source`, `output` and
            `reason`. Without it, one warning counts them at the end.
        keywords: As for a call of `pipe`, such as `tgt_lang` or `num_beams`.
    """
    if isinstance(texts, str):
        raise TypeError("translate_texts takes several texts. Put a single one in a list.")
    check_collection(texts)
    model = sentence_model(pipe, keywords)
    translator = TextTranslator(model, glossary_from(glossary), split)
    work = (_work(translator, text, index) for index, text in enumerate(items_of(texts)))
    return _results(work, model, on_flag)


def _results(
    work: Iterable[tuple[Steps[Translation], int]], model: SentenceModel, on_flag: OnFlag | None
) -> Iterator[Any]:
    reasons: Counter[str] = Counter()
    with closing(temporary_database()) as database:
        for index, result in enumerate(Scheduler(work, ThisProcess(model), Memory(database))):
            for flag in result.flags:
                if on_flag is None:
                    reasons[flag.reason] += 1
                else:
                    on_flag({"index": index, **flag._asdict()})
            yield result.text
    if reasons:
        warn(f"Some translations are doubtful ({counted(reasons)}). Pass on_flag to see which.")


def _work(translator: TextTranslator, text: Any, index: int) -> tuple[Steps[Translation], int]:
    if not isinstance(text, str) and str(text) in ("None", "nan", "<NA>"):
        return _unchanged(text), 1
    # Half an emoji, which JSON can hold, is kept like any sign that the model lacks.
    text = str(text) if isinstance(text, str) else checked_text(text, index)
    if len(text) > LONGEST_RECORD:
        raise ValueError(f"The input at index {index} has more than {LONGEST_RECORD:,} characters.")
    return translator.translate(text), len(text)


def _unchanged(value: Any) -> Steps[Translation]:
    yield from together([])
    return Translation(value)
