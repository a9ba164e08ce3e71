"""The translations that a project has: in a bilingual file, or in a pair of files with keys."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from accel_pipelines.formats.base.records import ReadOptions
from accel_pipelines.formats.registry import FORMATS, open_file
from accel_pipelines.languages.codes import may_be_same_language, same_variety
from accel_pipelines.memory.exchange.declared_languages import declared_languages
from accel_pipelines.memory.human_entries import TmUnit
from accel_pipelines.translate.protect.edited_tags import (
    APPROVED,
    described,
    portable_markup,
    with_source_tags,
)
from accel_pipelines.translate.protect.tags import BREAK, COUNT, MARK, TAG, names_in, tag_of
from accel_pipelines.translate.units import Unit

_KEY_IN_BRACKETS = re.compile(rf" ?\(<{MARK}\d+ \w+/>[A-Za-z0-9]\)")  # as in Japanese


def units_in_catalogue(
    files: tuple[Path, Path],
    format_name: str,
    languages: tuple[str | None, str | None],
    encoding: str,
    left_out: Counter[str],
) -> Iterator[TmUnit]:
    """`files` are the one with the sources and the one with their translations, which may be the
    same. `left_out` counts the entries that give no unit, by the reason."""
    read_options = ReadOptions((), [None], encoding, None, None, False, False)
    source, targets = declared_languages(files[1], format_name, read_options)
    if not (targets := targets or list(filter(None, languages[1:]))):
        raise ValueError(f"{files[1]} does not name its language. Name it with --to.")
    for target in targets if may_be_same_language(source, languages[0]) else ():
        if not same_variety(target, languages[1] or target):
            continue
        own = replace(read_options, targets=[target])
        sources = _cells(files[0], format_name, own)
        written = _cells(files[1], format_name, replace(own, is_output=True))
        for cell, text in _joined(sources, written, left_out):
            is_marked = FORMATS[format_name].is_bilingual and not text.startswith(APPROVED)
            if not text.removeprefix(APPROVED).strip():
                left_out["empty"] += 1
            elif is_marked:
                left_out["for_review"] += 1
            elif (translation := _for_memory(text, cell)) is None:
                left_out["other_markup"] += 1
            else:
                yield TmUnit(
                    source or languages[0], target, cell.text, translation, context=cell.context
                )


def _cells(file: Path, format_name: str, read_options: ReadOptions) -> dict[str, list[Unit]]:
    """By their keys."""
    found = defaultdict(list)
    with open_file(file) as stream:
        for record in FORMATS[format_name].read(stream, str(file), read_options):
            for cell in record.units:
                found[cell.key].append(cell)
    return found


def _joined(
    sources: Mapping[str, list[Unit]], written: Mapping[str, list[Unit]], left_out: Counter[str]
) -> Iterator[tuple[Unit, str]]:
    """A key that recurs is joined by order, which is safe only if none of its texts is missing."""
    for key in {**sources, **written}:
        cells, texts = sources.get(key, []), [each.text for each in written.get(key, [])]
        if not texts or len(texts) == len(cells):
            yield from zip(cells, texts or [""] * len(cells), strict=True)
        else:
            left_out["no_source"] += len(texts)


def _for_memory(text: str, source: Unit) -> str | None:
    """With the source's tags. None if it cannot do with just those, since an entry also serves
    texts in which they stand for other markup."""
    text = TAG.sub(_as_any_gap, _KEY_IN_BRACKETS.sub("", text))
    text = TAG.sub(_spelled_out, with_source_tags(text, source.codes or {})[1])
    return text if names_in(text, [COUNT]) == names_in(source.text, [COUNT]) else None


def _as_any_gap(tag: re.Match[str]) -> str:
    """The spaces that align a description take the source's width."""
    is_gap = tag["kind"] == BREAK and portable_markup(tag["markup"])[0].isspace()
    return tag_of(tag["name"], markup=described(" ")) if is_gap else tag[0]


def _spelled_out(tag: re.Match[str]) -> str:
    """One that the source lacks. A job sets the access key, and a placeholder is plain text."""
    if not tag["markup"] or (markup := portable_markup(tag["markup"])[0]).startswith("<"):
        return tag[0]
    return "" if tag["kind"] == MARK else markup
