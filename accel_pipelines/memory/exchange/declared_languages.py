"""The languages that a file with keys names. Its reader has to be told the target beforehand."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path

from accel_pipelines.formats.base.lines import GZIP_ERRORS, damaged_gzip
from accel_pipelines.formats.base.locales import declared_tag
from accel_pipelines.formats.base.records import ReadOptions
from accel_pipelines.formats.base.source_document import LARGEST_DOCUMENT, SourceDocument
from accel_pipelines.formats.base.xml_tree import read_xml
from accel_pipelines.formats.registry import open_file
from accel_pipelines.formats.software.json_object import read_object
from accel_pipelines.formats.software.po_entries import entries

_Declared = tuple[object, Sequence[object]]  # the source's, and the targets'


def declared_languages(
    file: Path, format_name: str, read_options: ReadOptions
) -> tuple[str | None, list[str]]:
    """The source's and the targets', as far as it names them."""
    if format_name not in _FINDERS:
        return None, []
    try:
        with open_file(file) as stream:
            data = stream.read(LARGEST_DOCUMENT + 1)
        if len(data) > LARGEST_DOCUMENT:
            raise ValueError(
                f"{file} has more than {LARGEST_DOCUMENT:,} bytes, which is the limit."
            )
        source, targets = _FINDERS[format_name](data, str(file), read_options)
    except GZIP_ERRORS as error:
        raise damaged_gzip(str(file), error) from None
    except RecursionError:
        raise ValueError(f"{file} is nested too deeply.") from None
    return _tag(source), list(dict.fromkeys(filter(None, map(_tag, targets))))


def _tag(code: object) -> str | None:
    return declared_tag(code.strip()) if isinstance(code, str) else None


def _in_po(data: bytes, name: str, read_options: ReadOptions) -> _Declared:
    """The header names the file's encoding, and these fields are ASCII in any."""
    first = next(
        iter(entries(SourceDocument(data.decode("ascii", "ignore").encode(), name, read_options))),
        None,
    )
    header = first.translations[0].value if first and first.value("msgid") == "" else ""
    fields = dict(line.lower().partition(":")[::2] for line in header.split("\n"))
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
    draft, start = read_object(data, name, read_options)
    top, _ = json.JSONDecoder().raw_decode(draft.source, start)
    source = top.get("sourceLanguage")
    strings = _members(top, "strings").values() if source else ()
    targets = (each for own in strings for each in _members(own, "localizations") if each != source)
    return source, [top.get("@@locale"), *dict.fromkeys(targets)]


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
}
