"""Texts with people's translations, from wherever the user keeps them."""

import os
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, TypeVar

from accel_pipelines.common.publishing import File
from accel_pipelines.common.wording import Option
from accel_pipelines.formats.base.lines import Lines, is_encoding
from accel_pipelines.formats.registry import FORMATS, open_file
from accel_pipelines.formats.sniffing import format_in, is_corpus
from accel_pipelines.languages.codes import may_be_same_language, same_variety
from accel_pipelines.memory.exchange.transfer import is_between, units_from
from accel_pipelines.memory.human_entries import SEGMENT_ID, HumanEntries, TmUnit
from accel_pipelines.memory.store import TranslationMemory
from accel_pipelines.translate.interfaces import AUTO
from accel_pipelines.translate.on_engine.inputs import check_collection, checked_text
from accel_pipelines.translate.protect.tags import TAG, Syntax, names_in, repaired

Texts = File | Iterable[str]
_Item = TypeVar("_Item")
# Why a pair is left out, in words.
REASONS = {
    "empty": "with an empty side",
    "by_model": "by a model",
    "for_review": "marked for review",
    "no_source": "without a source",
    "other_markup": "with other markup than the source's",
}


class TextPair(NamedTuple):
    source: str
    translation: str
    syntax: Syntax = Syntax.GUESSED
    context: str | None = None


@dataclass(frozen=True)
class References:
    pairs: list[TextPair]
    source_language: str | None  # as named, or else as the files say
    target_language: str | None
    left_out: Counter[str]


def read_references(
    source: Texts | None,
    reference: Texts | None,
    memory: File | None,
    languages: tuple[str | None, str | None],
    encoding: str,
) -> References:
    """From all that are given. A file with both languages may be given as either text."""
    for code in languages:
        if code is not None and (not isinstance(code, str) or "," in code or code.lower() == AUTO):
            raise ValueError(f"This takes one source language and one target, and not {code!r}.")
    if not is_encoding(encoding):
        raise ValueError(f"Unknown encoding {encoding!r}.")
    given = [each for each in (source, reference) if each is not None]
    if not given and memory is None:
        raise ValueError(
            f"Name people's translations: {Option.SOURCE} with {Option.REFERENCE}, a file with "
            f"both languages as {Option.SOURCE}, or {Option.MEMORY}."
        )
    left_out, pairs, declared = Counter[str](), [], set()
    for unit in _units(given, memory, languages, encoding, left_out):
        if not (unit.source.strip() and unit.translation.strip()):
            left_out["empty"] += 1
        elif unit.is_by_model:
            left_out["by_model"] += 1
        else:
            pairs.append(_as_reference(unit))
            declared.add(unit[:2])
    if not pairs:
        files = (
            os.fspath(each) for each in (*given, memory) if isinstance(each, str | os.PathLike)
        )
        raise ValueError(
            f"There are no translations{' in those languages' * any(languages)} in "
            f"{' and '.join(files) or 'the texts'}. {left_out_in_words(left_out)}".strip()
        )
    return References(pairs, *_one_pair(declared, languages), +left_out)


def left_out_in_words(counts: Mapping[str, int], reasons: dict[str, str] = REASONS) -> str:
    listed = ", ".join(f"{count:,} {reasons[name]}" for name, count in counts.items() if count)
    return listed and f"Left out: {listed}."


def spread(items: Sequence[_Item], count: int) -> list[_Item]:
    """At most that many, from all over."""
    count = min(count, len(items))
    return [items[index * len(items) // count] for index in range(count)]


def _units(
    given: Sequence[Texts],
    memory: File | None,
    languages: tuple[str | None, str | None],
    encoding: str,
    left_out: Counter[str],
) -> Iterator[TmUnit]:
    files = [Path(each) for each in given if isinstance(each, str | os.PathLike)]
    if missing := [each for each in files if not each.is_file()]:
        raise FileNotFoundError(
            f"{missing[0]} {'is a folder' if missing[0].is_dir() else 'does not exist'}."
        )
    if len(given) == 2 and not (len(files) == 2 and _has_keys(files[0])):
        yield from _line_by_line(*given, encoding=encoding)
    elif given and (not files or (len(files) == 1 and is_corpus(files[0]))):
        raise ValueError(f"Texts in one language need both {Option.SOURCE} and {Option.REFERENCE}.")
    elif files:
        translated = files[1] if files[1:] else None
        yield from units_from(files[0], translated, languages, encoding, left_out)
    if memory is not None:
        with closing(TranslationMemory(memory, creates=False)) as opened:
            units = (entry.unit for entry in HumanEntries(opened).entries())
            yield from (unit for unit in units if is_between(unit, *languages))


def _has_keys(file: Path) -> bool:
    return bool((name := format_in(file, has_columns=False)) and FORMATS[name].has_keys)


def _line_by_line(*sides: Texts, encoding: str) -> Iterator[TmUnit]:
    sources, translations = (_texts_in(each, encoding) for each in sides)
    shorter = min(len(sources), len(translations))
    if "".join([*sources[shorter:], *translations[shorter:]]).strip():
        raise ValueError(
            f"The source has {len(sources):,} lines and the reference {len(translations):,}, so "
            "they cannot be paired line by line."
        )
    for pair in zip(sources, translations, strict=False):
        if "".join(pair).strip():
            yield TmUnit(None, "", *pair)


def _texts_in(given: Texts, encoding: str) -> list[str]:
    if not isinstance(given, str | os.PathLike):
        check_collection(given)
        return [checked_text(text, index) for index, text in enumerate(given)]
    if (name := format_in(file := Path(given), has_columns=False)) not in (None, "text"):
        raise ValueError(
            f"{file} is read as {name}, which cannot be paired with the other file. Two files "
            "need a text on each line, or both the same format with keys. Give a table alone."
        )
    with open_file(file) as stream:
        lines, texts = Lines(stream, str(file), encoding, lone_returns=False), []
        for line in lines:
            if problem := lines.problem_in(line.text):
                raise ValueError(f"{lines.place(line.number)} {problem}.")
            texts.append(line.text)
    return texts


def _as_reference(unit: TmUnit) -> TextPair:
    source, written = unit.inline[:2] if unit.inline else unit[2:4]
    translation = unicodedata.normalize("NFC", written)  # as models write it
    syntax = Syntax.GUESSED
    if unit.context and not unit.context.startswith(f"{SEGMENT_ID}:"):
        syntax = Syntax.MESSAGE
    elif unit.target_language and TAG.search(source):
        syntax = Syntax.STRING
    return TextPair(
        source, translation, syntax if _is_nested(source) else Syntax.GUESSED, unit.context
    )


def _is_nested(text: str) -> bool:
    """As a parser's tags are. Those of anyone's table may only look like them."""
    try:
        return names_in(repaired(text, text)) == names_in(text)
    except IndexError:
        return False


def _one_pair(
    declared: set[tuple[str | None, str]], named: tuple[str | None, str | None]
) -> tuple[str | None, str | None]:
    found = []
    for side, option, is_same in (
        (0, Option.FROM, may_be_same_language),
        (1, Option.TO, same_variety),
    ):
        codes = sorted({code for pair in declared if (code := pair[side])})
        if not named[side] and not all(is_same(codes[0], each) for each in codes):
            raise ValueError(f"The translations have {', '.join(codes)}. Choose one with {option}.")
        found.append(named[side] or next(iter(codes), None))
    return found[0], found[1]
