"""`translate_texts`: the care of a file job, for texts in memory."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice, starmap
from typing import Any

from accel_pipelines.common.publishing import File
from accel_pipelines.common.wording import Option
from accel_pipelines.errors import warn
from accel_pipelines.formats.base.lines import LONGEST_RECORD
from accel_pipelines.formats.glossary import glossaries_from
from accel_pipelines.jobs.report import counted
from accel_pipelines.memory.lookup import opened_memory
from accel_pipelines.providers.named import from_call
from accel_pipelines.translate.detection import READ_AHEAD, Sample
from accel_pipelines.translate.interfaces import TextOptions
from accel_pipelines.translate.on_engine.inputs import check_collection, checked_text, items_of
from accel_pipelines.translate.protect.protection import Protection
from accel_pipelines.translate.tasks import TranslationTask, ready, together
from accel_pipelines.translate.translator import Translator
from accel_pipelines.translate.units import Translation

OnFlag = Callable[[dict[str, Any]], object]


def translate_texts(
    pipe: Any,
    texts: Iterable[Any],
    *,
    split: bool = True,
    glossary: Any = None,
    protect: str | Sequence[str] | None = None,
    on_flag: OnFlag | None = None,
    memory: File | None = None,
    near_matches: bool = False,
    **keywords: Any,
) -> Iterator[Any]:
    """Lazily yield each text's translation. A missing value (None, NaN, NA) is yielded as it is.

    Args:
        pipe: A model's name, a translation pipeline, or None for each pair's default model.
        split: Whether to translate sentence by sentence.
        glossary: Terms with their translations, or a CSV or TBX file of them.
        protect: Regular expressions for what must come out as it went in.
        on_flag: Called for each doubtful result, with its `index`, `source`, `output` and
            `reason`. Without it, one warning counts them at the end.
        memory: The file of a translation memory.
        near_matches: Whether to use, and flag, an entry that differs only in letter case or
            closing punctuation.
        keywords: As for `pipeline`, such as `num_beams`, or for a call of the one that is given.
            `src_lang` may be "auto". If `tgt_lang` names several languages or is a list, each
            result is a dict by language. Without a model, `quality="best"` takes larger ones.
            With `endpoint`, the name is that of a model on that server.
    """
    if isinstance(texts, str):
        raise TypeError("translate_texts takes several texts. Put a single one in a list.")
    check_collection(texts)
    provider, languages = from_call(pipe, keywords, announces=True)
    own = provider.check(languages)
    if memory is not None and own is None:
        raise ValueError(f"A memory needs the target language. Name it with {Option.TO}.")
    if near_matches and memory is None:
        raise ValueError("near_matches needs a memory.")
    glossaries = glossaries_from(glossary, languages.targets)
    options = TextOptions(glossaries, split, Protection(protect), near_matches=near_matches)
    targets: list[str | None] = [*languages.targets] or [own]
    is_many = len(targets) > 1 or not isinstance(keywords.get("tgt_lang"), str | None)
    translator = Translator(provider, languages, options)
    found = _translations(items_of(texts), translator, targets, memory)
    return _results(found, targets if is_many else None, on_flag)


def _translations(
    texts: Iterable[Any], translator: Translator, targets: Sequence[str | None], file: File | None
) -> Iterator[list[Translation]]:
    def work(index: int, value: Any) -> tuple[TranslationTask[list[Translation]], int, int]:
        if not isinstance(value, str) and str(value) in ("None", "nan", "<NA>"):
            return together([ready(Translation(value)) for _ in targets]), 1, 1
        text = _checked(value, index)
        tasks = [translator.translate(text, target, sample.shares()) for target in targets]
        return together(tasks), len(text) * len(targets), 1

    with opened_memory(file) as memory:
        translator, rest, sample = translator.using(memory), iter(texts), Sample()
        first = list(islice(rest, READ_AHEAD if translator.router.detects else 0))
        for text in filter(lambda each: isinstance(each, str), first):
            sample.add(text)
        with translator.run(starmap(work, enumerate(chain(first, rest)))) as scheduler:
            yield from scheduler.results()


def _results(
    found: Iterable[list[Translation]], targets: Sequence[str | None] | None, on_flag: OnFlag | None
) -> Iterator[Any]:
    """With `targets`, each is a dict."""
    reasons: Counter[str] = Counter()
    for index, translations in enumerate(found):
        for at, translation in enumerate(translations):
            where = {"index": index, **({"target": targets[at]} if targets else {})}
            for flag in translation.flags:
                if on_flag is None:
                    reasons[flag.reason] += 1
                else:
                    on_flag(where | flag.as_dict())
        texts = [each.text for each in translations]
        yield dict(zip(targets, texts, strict=True)) if targets else texts[0]
    if reasons:
        warn(f"Some translations are doubtful ({counted(reasons)}). Pass on_flag to see which.")


def _checked(value: Any, index: int) -> str:
    # Half an emoji, which JSON can hold, is kept like any sign that the model lacks.
    text = str(value) if isinstance(value, str) else checked_text(value, index)
    if len(text) > LONGEST_RECORD:
        raise ValueError(f"The input at index {index} has more than {LONGEST_RECORD:,} characters.")
    return text
