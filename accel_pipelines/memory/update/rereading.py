"""Edits in a record that an earlier reader made, of texts that are now cut or tagged another way.

To an update their sources would seem to have changed. So their file is filled where it stands, and
they stay in it as people's own.
"""

import re
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from accel_pipelines.memory.store import TranslationMemory
from accel_pipelines.memory.update.edits import DetectedEdits
from accel_pipelines.memory.update.output_rows import OutputReader
from accel_pipelines.memory.update.output_version import (
    OutputVersion,
    StoredCell,
    cells_of,
    rows_of,
)
from accel_pipelines.translate.units import INPUT, PERSON

READERS = {"readers": 2}  # a fact of each record since then
_FORMATS = ("android", "arb", "messages", "po", "properties", "qt", "strings", "xcstrings", "xliff")
# A placeholder with an ending, a link of vue-i18n, a whole ICU message, forms between bars, a name
# in brackets, or reStructuredText.
_SOURCE = re.compile(
    r"(?:<[xp]\d+/>|\}\})(?:[\w-]|<x)|@(?:\.\w+)?:|,\s*(?:plural|select\w*)\s*,"
    r"|\||\[[\w-]+\]|[`*\\]|\w_\b|::$"
)
_COUNT = re.compile(r"<n(\d+)/>")
_OF_SINGULARS = ("1", "11", "21", "101")  # the samples of one that had its plural's words
_KEY = re.compile(r"[_/\[](?:zero|two)\]?$")


def has_reread_edits(memory: TranslationMemory, found: DetectedEdits, file: Path) -> bool:
    edited = {edit.cell for edit in found.edits}
    cells = _reread_cells(memory, found.version, file)
    return any(cell.origin == PERSON or cell in edited for cell in cells)


def leave_to_people(memory: TranslationMemory, version: OutputVersion, file: Path) -> None:
    """Once the edits are learnt."""
    if cells := [own for own in _reread_cells(memory, version, file) if own.origin == PERSON]:
        with memory.transaction():
            memory.put("cells", [c.edited_to(c.translation._replace(origin=INPUT)) for c in cells])
            version.save(memory)


def _reread_cells(
    memory: TranslationMemory, version: OutputVersion, file: Path
) -> list[StoredCell]:
    way = version.facts["output"]
    if READERS.keys() <= version.facts.keys() or not way or way["format"] not in _FORMATS:
        return []
    keys = set[bytes]()  # The record has only their digests.
    with suppress(ValueError):
        rows = OutputReader(file, file, way)
        keys = {row.identity for row in rows if row.record and _KEY.search(row.record.identity)}
    numbers = {row.number for row in rows_of(memory, version) if row.identity in keys}
    cells = list(cells_of(memory, version))
    samples = defaultdict[str, set[str]](set)  # of the forms with the same words
    for cell in cells:
        samples[_COUNT.sub("", cell.source)].update(_COUNT.findall(cell.source))
    for cell in cells:
        found = _COUNT.search(cell.source)
        if found and found[1] in _OF_SINGULARS and len(samples[_COUNT.sub("", cell.source)]) > 1:
            numbers.add(cell.first_row)
    return [cell for cell in cells if cell.first_row in numbers or _SOURCE.search(cell.source)]
