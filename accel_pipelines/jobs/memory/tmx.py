"""TMX 1.4, the format in which translation tools exchange their memories."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from xml.etree import ElementTree
from xml.sax.saxutils import escape, quoteattr

from accel_pipelines.common.imports import installed_version
from accel_pipelines.jobs.formats.lines import GZIP_ERRORS
from accel_pipelines.jobs.formats.registry import open_file
from accel_pipelines.jobs.memory.people import Unit
from accel_pipelines.jobs.memory.sheets import check_of
from accel_pipelines.languages.codes import base_language, same_variety, standard_tag

_LANGUAGE = "{http://www.w3.org/XML/1998/namespace}lang"
_ANY, _UNKNOWN = "*all*", "und"
_BY_MACHINE = "MT!"  # the usual author of a machine's translation
_NOT_XML = re.compile(r"[\0-\b\v\f\x0e-\x1f\ufffe\uffff]")
_CHARACTER = re.compile("x-u([0-9a-f]{4})")


def write_tmx(file: Path, units: Iterable[Unit]) -> None:
    version = installed_version("accel-pipelines")
    with file.open("w", encoding="utf-8", newline="\n") as stream:
        stream.write(
            '<?xml version="1.0" encoding="UTF-8"?>\n<tmx version="1.4">\n'
            f'<header creationtool="accel-pipelines" creationtoolversion="{version}" '
            f'segtype="block" o-tmf="accel-pipelines" adminlang="en" srclang="{_ANY}" '
            'datatype="plaintext"/>\n<body>\n'
        )
        stream.writelines(map(_written, units))
        stream.write("</body>\n</tmx>\n")


def _written(unit: Unit) -> str:
    source, target = (quoteattr(standard_tag(c or "") or c or _UNKNOWN) for c in unit[:2])
    head = f"<tu srclang={source}>"
    if unit.is_by_model:
        check = f'<prop type="x-check">{check_of(unit.source, unit.translation)}</prop>'
        head = f'<tu srclang={source} creationid="{_BY_MACHINE}">{check}'
    variants = (
        f"<tuv xml:lang={language}><seg>{_escaped(text)}</seg></tuv>"
        for language, text in ((source, unit.source), (target, unit.translation))
    )
    return f"{head}{''.join(variants)}</tu>\n"


def _escaped(text: str) -> str:
    plain = escape(text, {"\r": "&#13;"})
    return _NOT_XML.sub(lambda each: f'<ph type="x-u{ord(each[0]):04x}"/>', plain)


def units_in_tmx(file: Path, source: str | None, target: str | None) -> Iterator[Unit]:
    """`source` and `target` choose among a unit's languages. No external entity is fetched."""
    named, parents = None, []
    try:
        with open_file(file) as stream:
            for event, element in ElementTree.iterparse(stream, ("start", "end")):
                if event == "start":
                    parents.append(element)
                    if _name(parents[0]) != "tmx":
                        raise ValueError(f"{file} is XML, but not TMX.")
                    continue
                parents.pop()
                if _name(element) == "header":
                    named = element.get("srclang")
                elif _name(element) == "tu":
                    yield from _units(element, source or element.get("srclang") or named, target)
                    parents[-1].clear()
    except (ElementTree.ParseError, LookupError, *GZIP_ERRORS) as error:
        raise ValueError(f"{file} is damaged, or is not TMX: {error}.") from None


def _name(element: ElementTree.Element) -> str:
    return element.tag.rpartition("}")[2]


def _units(unit: ElementTree.Element, source: str | None, target: str | None) -> Iterator[Unit]:
    check = "".join(each.text or "" for each in unit if each.get("type") == "x-check")
    variants = [
        (variant.get(_LANGUAGE) or variant.get("lang") or _UNKNOWN, _text_of(segment), variant)
        for variant in unit
        for segment in variant
        if _name(segment) == "seg"
    ]
    is_any = (source or _ANY).lower() == _ANY
    firsts = [v for v in variants if is_any or base_language(v[0]) == base_language(source or "")]
    exact = [each for each in firsts if same_variety(each[0], source or "")]
    for first in firsts if is_any else (exact or firsts)[:1]:
        for other in variants:
            if other is not first and (target is None or same_variety(other[0], target)):
                own = unit.attrib | other[2].attrib
                is_by_model = (own.get("changeid") or own.get("creationid")) == _BY_MACHINE
                if check:
                    is_by_model = check in (
                        check_of(first[1], other[1]),
                        check_of(other[1], first[1]),
                    )
                language = None if first[0] == _UNKNOWN else first[0]
                date = own.get("changedate") or own.get("creationdate", "")
                yield Unit(language, other[0], first[1], other[1], is_by_model, date)


def _text_of(segment: ElementTree.Element) -> str:
    """An inline element holds the markup that it stands for."""
    for each in segment:
        if character := _CHARACTER.fullmatch(each.get("type", "")):
            each.text = chr(int(character[1], 16))
    return "".join(segment.itertext())
