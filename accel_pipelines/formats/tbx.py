"""Reads the concepts of a TBX termbase, in its versions 2 and 3."""

import re
from typing import IO

from accel_pipelines.formats.base.records import ReadOptions
from accel_pipelines.formats.base.tree import Node
from accel_pipelines.formats.base.xml_tree import read_xml
from accel_pipelines.translate.glossary import Concept, Names

_LARGEST = 50_000_000  # in bytes
_ROOT = re.compile(rb"[^\w<]*+(?=<)(?s:.*?)<(?:\w++:)?(?:martif|tbx)[\s>]")
_STATUSES = "administrativeStatus", "normativeAuthorization", "usageStatus"
_RETIRED = "deprecated", "superseded", "obsolete", "notrecommended", "forbidden"


def is_tbx(start: bytes) -> bool:
    return bool(_ROOT.match(start.replace(b"\0", b"")))  # UTF-16 has those between its letters.


def concepts_in(stream: IO[bytes], name: str) -> list[Concept]:
    if len(data := stream.read(_LARGEST + 1)) > _LARGEST:
        raise ValueError(f"{name} has more than {_LARGEST:,} bytes, which is the limit.")
    options = ReadOptions((), (), "utf-8", None, None, replace_columns=False, guard_formulas=False)
    _, root = read_xml(data, name, options)
    concepts = [_concept(entry) for entry in root.walk("termEntry", "conceptEntry")]
    if not any(concepts):
        raise ValueError(f"{name} has no terms, or is not TBX.")
    return concepts


def _concept(entry: Node) -> Concept:
    terms: dict[str, list[tuple[str, str]]] = {}  # each with its status, by language
    for section in entry.walk("langSet", "langSec"):
        language = section.attributes.get("xml:lang") or section.attributes.get("lang")
        for group in section.walk("tig", "ntig", "termSec"):
            term = next(group.walk("term"), None)
            if language and term and (text := " ".join(term.text.split())):
                terms.setdefault(language, []).append((text, _status(group)))
    return {language: _names(own) for language, own in terms.items()}


def _status(group: Node) -> str:
    notes = (
        node.text
        for node in group.walk()
        if node.name in _STATUSES or node.attributes.get("type") in _STATUSES
    )
    return "".join(next(notes, "").lower().split())


def _names(terms: list[tuple[str, str]]) -> Names:
    """A retired term is still understood, but never written."""
    ranked = sorted(terms, key=lambda each: not each[1].startswith("preferred"))
    usable = (term for term, status in ranked if not status.startswith(_RETIRED))
    return Names([term for term, _ in terms], next(usable, None))
