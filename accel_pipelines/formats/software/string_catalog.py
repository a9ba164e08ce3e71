"""Xcode's `.xcstrings`. Each key gains the target language, marked for review."""

import json
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from accel_pipelines.formats.base.json_object import read_object
from accel_pipelines.formats.base.json_text import Member, members
from accel_pipelines.formats.base.locales import apple_name, needed_tag
from accel_pipelines.formats.base.records import ReadOptions
from accel_pipelines.formats.base.source_document import SourceDocument
from accel_pipelines.formats.software.apple_strings import APPLE
from accel_pipelines.formats.software.messages.counts import Count, count_in
from accel_pipelines.formats.software.messages.message import Message
from accel_pipelines.formats.software.messages.plurals import cases, cldr_forms
from accel_pipelines.formats.software.messages.strings import Key

_Unit = dict[str, str]  # with a state and a value


def parse(data: bytes, name: str, options: ReadOptions) -> SourceDocument:
    document, start = read_object(data, name, options)
    top = {each.key: each for each in members(document.source, start)}
    if not {"sourceLanguage", "strings"} <= top.keys() or not isinstance(
        top["strings"].value, dict
    ):
        raise ValueError(f"{name} is no string catalog: it lacks `sourceLanguage` or `strings`.")
    tag = needed_tag(options, name)
    tag = tag if "HK" in tag else apple_name(tag)  # Released catalogs have zh-Hant-HK.
    for entry in members(document.source, top["strings"].start):
        try:
            _entry(document, entry, top["sourceLanguage"].value, tag)
        except (AttributeError, KeyError, TypeError):
            raise document.error(
                entry.start, "starts an entry that is not as Xcode writes it"
            ) from None
    return document


def _entry(document: SourceDocument, entry: Member, language: str, tag: str) -> None:
    key, own = str(entry.key), json.loads(document.source[entry.start : entry.end])
    localizations = own.get("localizations", {})
    source = localizations.get(language) or {"stringUnit": {"value": key}}
    sources = dict(_units(source, ()))
    if own.get("shouldTranslate") is False or not any(unit["value"] for unit in sources.values()):
        return
    target = localizations.get(tag, {})
    is_new = not any(unit["value"] and unit.get("state") != "new" for _, unit in _units(target, ()))
    counts: dict[int, Count] = {}  # by a unit's id
    if is_new:
        target = _with_target_forms(document, source, tag, counts)
    strings = []
    for path, unit in _units(target, ()):
        value, existing = unit["value"], "" if is_new else unit["value"]
        if not is_new:
            like = sources.get(path) or sources.get((*path[:-1], "other"))
            value = like["value"] if like else key
        count = counts.get(id(unit)) if is_new else _count(document, path, tag, sources)
        name = Key("xcstrings", "/".join([key, *path]))
        shown = value if is_new and document.options.is_output else existing
        message = Message(value, APPLE, document, name, entry.start, count, shown, existing)
        for text in message.texts:
            text.is_approved = unit.get("state") == "translated"
        strings.append((unit, message))

    def new_value() -> Any:
        if not (new := [each for each in strings if any(text.is_new for text in each[1].texts)]):
            return None
        for unit, message in new:
            is_approved = all(text.is_by_person for text in message.texts if text.is_new)
            state = "translated" if is_approved else "needs_review"
            unit |= {"state": state, "value": message.filled()}
        return target

    _put(document, entry, ["localizations", tag], new_value)


def _units(node: dict[str, Any], path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], _Unit]]:
    for key, value in sorted(node.items()):
        if key == "stringUnit":
            yield path, value
        elif isinstance(value, dict):
            yield from _units(value, (*path, key))


def _count(
    document: SourceDocument, path: tuple[str, ...], tag: str, sources: dict[tuple[str, ...], _Unit]
) -> Count | None:
    if path[-2:-1] != ("plural",) or not (form := cldr_forms(tag, document.name).get(path[-1])):
        return None
    texts = (sources.get((*path[:-1], name), {}).get("value", "") for name in ("one", "other"))
    count = count_in(APPLE.placeholder, next(texts), next(texts), document.options.is_output)
    return count.showing(form.source(count)[1])


def _with_target_forms(
    document: SourceDocument, node: Any, tag: str, counts: dict[int, Count]
) -> Any:
    if not isinstance(node, dict):
        return node
    new = partial(_with_target_forms, document, tag=tag, counts=counts)
    if not (plural := node.get("plural")):
        return {key: new(value) for key, value in node.items()}
    texts = (
        plural.get(name, {}).get("stringUnit", {}).get("value", "") for name in ("one", "other")
    )
    count = count_in(APPLE.placeholder, next(texts), next(texts), document.options.is_output)
    exact, forms = plural.keys() & {"zero"}, {}
    for case in cases(list(plural), cldr_forms(tag, document.name), count, False, exact):
        forms[case.category] = own = new(plural[case.source])
        counts |= {id(unit): count.showing(case.sample) for _, unit in _units(own, ())}
    return {"plural": forms}


def _put(
    document: SourceDocument, holder: Member, path: list[str], value: Callable[[], Any]
) -> None:
    """Sets a member within an object, in Xcode's order and layout."""
    source, found = document.source, list(members(document.source, holder.start))
    old = next((each for each in found if each.key == path[0]), None)
    if old and path[1:]:
        _put(document, old, path[1:], value)
        return
    indent = found[0].indent if found else holder.indent + "  "
    earlier = [each for each in found if str(each.key) < path[0]]
    start = end = earlier[-1].end if earlier else holder.start + 1
    frame = ",{0}{1}" if earlier else "{0}{1}," if found else "{0}{1}{2}"
    if old:
        start, end, frame = source.rindex(f'"{path[0]}"', 0, old.start), old.end, "{1}"
    elif not found:
        end = holder.end - 1

    def write() -> str | None:
        if (new := value()) is None:
            return None
        for key in reversed(path[1:]):
            new = {key: new}
        text = json.dumps(
            new, ensure_ascii=False, indent=2, separators=(",", " : "), sort_keys=True
        )
        return frame.format(indent, f'"{path[0]}" : ' + text.replace("\n", indent), holder.indent)

    document.replace(start, end, write)
