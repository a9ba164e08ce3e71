"""All that turns what earlier releases stored into what this one stores.

Where a format has only gained fields at the end of a record, their defaults see to it.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from accel_pipelines.formats.base.document_reader import read_document
from accel_pipelines.formats.base.records import ReadOptions
from accel_pipelines.formats.base.source_document import LARGEST_DOCUMENT, SourceDocument
from accel_pipelines.formats.registry import FORMATS, Format, on_use
from accel_pipelines.languages.codes import short_code

# Job states

# transformers 5 has these among a generation config's values, and 4.57 among its defaults.
_OFF_BY_DEFAULT = "output_attentions", "output_hidden_states"
# A translator that had the general prompt may have got its makers' since, with their settings.
_WITH_A_USUAL_PROMPT = "prompt", "repetition_penalty", "temperature", "top_k", "top_p"


def model_settings(before: Mapping[str, Any], now: Mapping[str, Any]) -> dict[str, Any]:
    """The stored ones, with today's value wherever the same choice had another."""
    names = {name for name in _OFF_BY_DEFAULT if not (before.get(name) or now.get(name))}
    if "adapter" in now and "adapter" not in before:  # The digest has its weights.
        fell_back = before.get("accelerator") == "none"
        names |= {"adapter", "accelerator", "precision"} if fell_back else {"adapter"}
    if (before.get("accelerator"), before.get("precision")) == ("onnxruntime", "float32"):
        names.add("precision")  # Version 1 called each export that, and the digest differs.
    source = str(before.get("source language"))
    if source.isalpha() and short_code(source) == now.get("source language"):
        names.add("source language")
    prompts = {str(each.get("prompt")) for each in (before, now)}
    if len(prompts) == 2 and all(re.fullmatch(r"\w+: the usual one", each) for each in prompts):
        names.update(_WITH_A_USUAL_PROMPT)
    return {**before, **{name: now.get(name) for name in names}}


def is_input_older(saved: float, source: Path, keys: Iterable[str]) -> bool:
    """It has no checksums of its input. A folder's time shows what came or went."""
    files = [source, *(source / key for key in keys), *filter(Path.is_dir, source.rglob("*"))]
    return max(each.stat().st_mtime for each in files if each.exists()) <= saved


# Translation memory 1

_NEW_COLUMNS = {"people": 3, "rows": 1, "cells": 1}  # before the checksum


def memory_row(table: str, row: tuple[Any, ...]) -> tuple[Any, ...]:
    if table == "cells":  # Its features ended with the row before, which is now looked up.
        row = (*row[:3], row[3][:8], *row[4:])
    return row + (None,) * _NEW_COLUMNS.get(table, 0)


# Records of outputs that an earlier reader made


def _parse_first_markdown(data: bytes, name: str, options: ReadOptions) -> SourceDocument:
    from accel_pipelines.formats.markup import markdown, markdown_dialects

    return markdown.parse(data, name, options, markdown_dialects.Dialect.FIRST)


# They found other texts. An output is compared with its record as the one that wrote it reads it.
EARLIER_READERS: dict[str, list[Any]] = {
    "ass": [on_use("subtitles.reader.read_substation_without_drawings")],
    "markdown": [partial(read_document, _parse_first_markdown, LARGEST_DOCUMENT)],
}


def format_at(name: str, revision: int) -> Format:
    earlier = EARLIER_READERS.get(name, [])[revision:]
    return replace(FORMATS[name], read=earlier[0]) if earlier else FORMATS[name]


READERS = {"readers": 2}  # a fact of each record since programs' strings are cut as they are now
_OF_STRINGS = "android arb messages po properties qt strings xcstrings xliff".split()  # noqa: SIM905
# A placeholder with an ending, a link of vue-i18n, a whole ICU message, forms between bars, a name
# in brackets, or reStructuredText.
_RECUT_SOURCE = re.compile(
    r"(?:<[xp]\d+/>|\}\})(?:[\w-]|<x)|@(?:\.\w+)?:|,\s*(?:plural|select\w*)\s*,"
    r"|\||\[[\w-]+\]|[`*\\]|\w_\b|::$"
)
_RECUT_KEY = re.compile(r"[_/\[](?:zero|two)\]?$")
_COUNT = re.compile(r"<n(\d+)/>")
_OF_SINGULARS = ("1", "11", "21", "101")  # the samples of one that had its plural's words


def predates_strings(facts: Mapping[str, Any]) -> bool:
    way = facts["output"]
    return bool(way) and way["format"] in _OF_STRINGS and not READERS.keys() <= facts.keys()


def recut_strings(sources: Sequence[tuple[int, str]], key_of: Callable[[int], str]) -> list[bool]:
    """Which sources, each with its row, are now cut or tagged in another way, and so would seem
    to an update to have changed."""
    samples = defaultdict[str, set[str]](set)  # of the forms with the same words
    for _, source in sources:
        samples[_COUNT.sub("", source)].update(_COUNT.findall(source))
    rows = {row for row, _ in sources if _RECUT_KEY.search(key_of(row))}
    for row, source in sources:
        found = _COUNT.search(source)
        if found and found[1] in _OF_SINGULARS and len(samples[_COUNT.sub("", source)]) > 1:
            rows.add(row)
    return [row in rows or bool(_RECUT_SOURCE.search(source)) for row, source in sources]
