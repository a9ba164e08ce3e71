"""The translations that a project has: in a bilingual file, or in a pair of files with keys."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from accel_pipelines.common.wording import Option
from accel_pipelines.formats.base.document_reader import parsed_stream
from accel_pipelines.formats.base.json_object import read_object
from accel_pipelines.formats.base.locales import declared_tag
from accel_pipelines.formats.base.records import ReadOptions
from accel_pipelines.formats.base.source_document import LARGEST_DOCUMENT, SourceDocument
from accel_pipelines.formats.base.xml_tree import read_xml
from accel_pipelines.formats.base.yaml_tree import read_yaml
from accel_pipelines.formats.registry import FORMATS, open_file
from accel_pipelines.formats.software.po_entries import CHARSET, entries, header_in
from accel_pipelines.formats.software.yaml_messages import locale_key
from accel_pipelines.languages.codes import may_be_same_language, same_variety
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
_Declared = tuple[object, Sequence[object]]  # the source's, and the targets'


def units_in_catalogue(
    files: tuple[Path, Path],
    format_name: str,
    languages: tuple[str | None, str | None],
    encoding: str,
    left_out: Counter[str],
) -> Iterator[TmUnit]:
    """`files` are the one with the sources and the one with their translations, which may be the
    same. `left_out` counts the entries that give no unit, by the reason."""
    read_options = ReadOptions(encoding=encoding)
    source, targets = _declared_languages(files[1], format_name, read_options)
    if not (targets := targets or list(filter(None, languages[1:]))):
        raise ValueError(f"{files[1]} does not name its language. Name it with {Option.TO}.")
    for target in targets if may_be_same_language(source, languages[0]) else ():
        if not same_variety(target, languages[1] or target):
            continue
        own = replace(read_options, targets=[target])
        sources = _units(files[0], format_name, own)
        written = _units(files[1], format_name, replace(own, is_output=True))
        for unit, text in _joined(sources, written, left_out):
            is_marked = FORMATS[format_name].is_bilingual and not text.startswith(APPROVED)
            if not text.removeprefix(APPROVED).strip():
                left_out["empty"] += 1
            elif is_marked:
                left_out["for_review"] += 1
            elif (translation := _for_memory(text, unit)) is None:
                left_out["other_markup"] += 1
            else:
                yield TmUnit(
                    source or languages[0], target, unit.text, translation, context=unit.context
                )


def _units(file: Path, format_name: str, read_options: ReadOptions) -> dict[str, list[Unit]]:
    """By their keys."""
    found = defaultdict(list)
    with open_file(file) as stream:
        for record in FORMATS[format_name].read(stream, str(file), read_options):
            for unit in record.units:
                found[unit.key].append(unit)
    return found


def _joined(
    sources: Mapping[str, list[Unit]], written: Mapping[str, list[Unit]], left_out: Counter[str]
) -> Iterator[tuple[Unit, str]]:
    """A key that recurs is joined by order, which is safe only if none of its texts is missing."""
    for key in {**sources, **written}:
        units, texts = sources.get(key, []), [each.text for each in written.get(key, [])]
        if not texts or len(texts) == len(units):
            yield from zip(units, texts or [""] * len(units), strict=True)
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


def _declared_languages(
    file: Path, format_name: str, read_options: ReadOptions
) -> tuple[str | None, list[str]]:
    """The source's and the targets', as far as it names them. A reader must be told its target."""
    if format_name not in _FINDERS:
        return None, []
    with open_file(file) as stream:
        find = _FINDERS[format_name]
        source, targets = parsed_stream(find, LARGEST_DOCUMENT, stream, str(file), read_options)
    return _tag(source), list(dict.fromkeys(filter(None, map(_tag, targets))))


def _tag(code: object) -> str | None:
    return declared_tag(code.strip()) if isinstance(code, str) else None


def _in_po(data: bytes, name: str, read_options: ReadOptions) -> _Declared:
    _, fields = header_in(entries(SourceDocument(data, name, read_options, CHARSET)))
    return fields.get("x-source-language"), [fields.get("language")]


def _in_xml(data: bytes, name: str, read_options: ReadOptions) -> _Declared:
    """XLIFF 1.2 names them for each file, and XLIFF 2 and Qt at the root."""
    _, root = read_xml(data, name, read_options)
    holders = [each.attributes for each in (root, *root.named("file"))]
    sources, targets = (
        [own[each] for own in holders for each in names if each in own]
        for names in (
            ("source-language", "srcLang", "sourcelanguage"),
            ("target-language", "trgLang", "language"),
        )
    )
    return next(iter(sources), None), targets


def _in_json(data: bytes, name: str, read_options: ReadOptions) -> _Declared:
    """ARB has one, and a string catalog has them with each key."""
    document, start = read_object(data, name, read_options)
    top, _ = json.JSONDecoder().raw_decode(document.source, start)
    source = top.get("sourceLanguage")
    strings = _members(top, "strings").values() if source else ()
    targets = (each for own in strings for each in _members(own, "localizations") if each != source)
    return source, [top.get("@@locale"), *dict.fromkeys(targets)]


def _in_yaml(data: bytes, name: str, read_options: ReadOptions) -> _Declared:
    document = SourceDocument(data, name, read_options)
    key = locale_key(document, read_yaml(document))
    return None, [key and key.value.lstrip(":")]


def _members(holder: object, key: str) -> dict[str, object]:
    """What is wrong with the file is for its reader to say."""
    value = holder.get(key) if isinstance(holder, dict) else None
    return value if isinstance(value, dict) else {}


_FINDERS: dict[str, Callable[[bytes, str, ReadOptions], _Declared]] = {
    "po": _in_po,
    "xliff": _in_xml,
    "qt": _in_xml,
    "xcstrings": _in_json,
    "arb": _in_json,
    "yaml": _in_yaml,
}
