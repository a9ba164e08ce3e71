"""TMX 1.4, the format in which translation tools exchange their memories."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree
from xml.etree.ElementTree import Element
from xml.sax.saxutils import escape, quoteattr

from accel_pipelines.common.digests import digest
from accel_pipelines.common.imports import installed_version
from accel_pipelines.formats.base.lines import GZIP_ERRORS
from accel_pipelines.formats.office.cells import from_workbook, in_workbook
from accel_pipelines.formats.registry import open_file
from accel_pipelines.languages.codes import base_language, same_variety, standard_tag
from accel_pipelines.memory.exchange.row_checks import RowCheck, check_of
from accel_pipelines.memory.exchange.tmx_segments import codes_in, name_of, segments_of, text_of
from accel_pipelines.memory.human_entries import SEGMENT_ID, TmUnit

_LANGUAGE = "{http://www.w3.org/XML/1998/namespace}lang"
_ANY, _UNKNOWN = "*all*", "und"
_BY_MACHINE = "MT!"  # the usual author of a machine's translation
_OURS = "accel-pipelines"


def write_tmx(file: Path, units: Iterable[TmUnit]) -> None:
    with file.open("w", encoding="utf-8", newline="\n") as stream:
        stream.write(
            '<?xml version="1.0" encoding="UTF-8"?>\n<tmx version="1.4">\n'
            f'<header creationtool="{_OURS}" creationtoolversion="{installed_version(_OURS)}" '
            f'segtype="block" o-tmf="{_OURS}" adminlang="en" srclang="{_ANY}" '
            'datatype="plaintext"/>\n<body>\n'
        )
        stream.writelines(map(_written, units))
        stream.write("</body>\n</tmx>\n")


def _written(unit: TmUnit) -> str:
    languages = [quoteattr(standard_tag(code or "") or code or _UNKNOWN) for code in unit[:2]]
    head = f"<tu srclang={languages[0]}>"
    if unit.is_by_model:
        check = f'<prop type="x-check">{check_of(unit.source, unit.translation)}</prop>'
        head = f'<tu srclang={languages[0]} creationid="{_BY_MACHINE}">{check}'
    if unit.context:  # A property can hold no element for a control character.
        head += f'<prop type="x-context">{escape(in_workbook(unit.context))}</prop>'
    variants = (
        f"<tuv xml:lang={language}><seg>{segment}</seg></tuv>"
        for language, segment in zip(languages, segments_of(unit), strict=True)
    )
    return f"{head}{''.join(variants)}</tu>\n"


class _Variant(NamedTuple):
    language: str
    text: str
    segment: Element
    attributes: Mapping[str, str]  # with those of its unit


def units_in_tmx(file: Path, source: str | None, target: str | None) -> Iterator[TmUnit]:
    """`source` and `target` choose among a unit's languages. No external entity is fetched."""
    contexts = _Contexts(file)
    for header, unit in _elements(file):
        properties, named = _properties(unit), unit.get("srclang") or header.get("srclang")
        for first, other in _pairs(_variants(unit), source or named, target):
            own, texts = other.attributes, (first.text, other.text)
            is_by_model = (own.get("changeid") or own.get("creationid")) == _BY_MACHINE
            if "x-check" in properties:
                check = RowCheck.read(properties["x-check"])
                is_by_model = check.fits(*texts) or check.fits(*texts[::-1])
            yield TmUnit(
                None if first.language == _UNKNOWN else first.language, other.language, *texts,
                is_by_model, own.get("changedate") or own.get("creationdate", ""),
                contexts.of(properties, header.get("creationtool", ""), first.text),
                codes_in(first.segment, other.segment),
            )  # fmt: skip


def _elements(file: Path) -> Iterator[tuple[Mapping[str, str], Element]]:
    """Each unit, with the header's attributes."""
    header, parents = {}, []
    try:
        with open_file(file) as stream:
            for event, element in ElementTree.iterparse(stream, ("start", "end")):
                if event == "start":
                    parents.append(element)
                    if name_of(parents[0]) != "tmx":
                        raise ValueError(f"{file} is XML, but not TMX.")
                    continue
                parents.pop()
                if name_of(element) == "header":
                    header = element.attrib
                elif name_of(element) == "tu":
                    yield header, element
                    parents[-1].clear()
    except (ElementTree.ParseError, LookupError, RecursionError, *GZIP_ERRORS) as error:
        raise ValueError(f"{file} is damaged, or is not TMX: {error}.") from None


def _properties(unit: Element) -> dict[str, str]:
    return {each.get("type", ""): each.text or "" for each in unit if name_of(each) == "prop"}


def _variants(unit: Element) -> list[_Variant]:
    return [
        _Variant(
            variant.get(_LANGUAGE) or variant.get("lang") or _UNKNOWN,
            text_of(segment),
            segment,
            unit.attrib | variant.attrib,
        )
        for variant in unit
        for segment in variant
        if name_of(segment) == "seg"
    ]


def _pairs(
    variants: list[_Variant], source: str | None, target: str | None
) -> Iterator[tuple[_Variant, _Variant]]:
    firsts = variants
    if source and source.lower() != _ANY:
        firsts = [v for v in variants if base_language(v.language) == base_language(source)]
        firsts = ([each for each in firsts if same_variety(each.language, source)] or firsts)[:1]
    for first in firsts:
        for other in variants:
            if other is not first and (target is None or same_variety(other.language, target)):
                yield first, other


class _Contexts:
    """Ours, and those of OmegaT's alternatives. Other tools use the same names for other things."""

    def __init__(self, file: Path) -> None:
        self._file = file

    def of(self, properties: Mapping[str, str], tool: str, source: str) -> str | None:
        if tool == _OURS:
            return from_workbook(properties.get("x-context", "")) or None
        is_omegat = tool.lower().startswith("omegat")
        has_place = bool({"prev", "next"} & properties.keys()) or (
            is_omegat and "file" in properties
        )
        if own := properties.get("id"):
            is_alternative = has_place or is_omegat or hash(source) in self._texts_without_ids
            return f"{SEGMENT_ID}:{own}" if is_alternative else None
        if has_place:  # No job knows a text's neighbours, so this matches nothing.
            place = digest(*(properties.get(name, "") for name in ("file", "prev", "next")), size=4)
            return f"{SEGMENT_ID}:place {place.hex()}"
        return None

    @cached_property
    def _texts_without_ids(self) -> set[int]:
        """Where every unit of a text has an id, those are no alternatives to anything."""
        units = (unit for _, unit in _elements(self._file) if not _properties(unit).get("id"))
        return {hash(variant.text) for unit in units for variant in _variants(unit)}
