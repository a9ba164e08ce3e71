"""Parsers that take `Reading.existing` into account. Its translations show as `Text.existing`."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace

from accel_pipelines.jobs.formats.documents.draft import Draft
from accel_pipelines.jobs.formats.documents.inline import Text
from accel_pipelines.jobs.formats.documents.reading import Parsed
from accel_pipelines.jobs.formats.records import ExistingTarget, Reading
from accel_pipelines.jobs.formats.takeover.merging import Merge
from accel_pipelines.jobs.formats.takeover.outline import Item, Outline, numbered
from accel_pipelines.jobs.text.edited_tags import with_source_tags
from accel_pipelines.jobs.text.results import ByPerson

ParseDraft = Callable[[bytes, str, Reading], Draft]


def parse_bilingual(
    parse: ParseDraft, outline: Outline, data: bytes, name: str, reading: Reading
) -> Parsed:
    """The source's new entries join the target, which is then filled like any input."""
    source, existing = parse(data, name, reading), reading.existing
    if existing is None or existing.data == data or not existing.data.strip():
        return source

    def replaces(ours: Item, theirs: Item) -> bool:
        is_filled = [any(text.existing for text in each.texts) for each in (ours, theirs)]
        return not ours.translates(theirs) or (is_filled == [False, True] and not ours.revived)

    own = replace(reading, encoding="utf-8")  # --encoding is the input's.
    source = parse(source.write(), name, own)  # A template's copies are no translations.
    target = parse(existing.data, existing.name, own)
    merged = Merge(target, source, outline, existing, replaces).write()
    return _read_again(parse, merged, target, existing)


def parse_monolingual(
    parse: ParseDraft, outline: Outline, data: bytes, name: str, reading: Reading
) -> Parsed:
    source, existing = parse(data, name, reading), reading.existing
    if existing is None or not existing.data.strip():
        return source
    return _Filling(source, existing, parse, outline)


class _Filling:
    """The source is translated as ever, and the target then takes the entries that it needs."""

    def __init__(
        self, source: Draft, existing: ExistingTarget, parse: ParseDraft, outline: Outline
    ) -> None:
        self._source, self._existing, self._parse, self._outline = source, existing, parse, outline
        self.texts, self.links, self.size = source.texts, source.links, source.size
        self.rest = ""
        self._as_output = replace(source.reading, encoding="utf-8", is_output=True)
        own = replace(self._as_output, encoding=existing.encoding)
        self._target = target = parse(existing.data, existing.name, own)
        there = dict(zip(numbered(text.key for text in target.texts), target.texts, strict=True))
        for key, text in zip(numbered(text.key for text in self.texts), self.texts, strict=True):
            if key in there:
                text.existing = with_source_tags(there[key].as_read_back, text.code_digests)[1]

    def write(self) -> bytes:
        existing, changed = self._existing, set()
        for text in self.texts:
            if text.translation != text.existing:
                changed.add(text.key)
            elif text.existing is not None:  # It is written only with the rest of its message.
                is_ours = text.key in existing.replaceable
                text.translation = ByPerson(text.existing) if is_ours else None

        def replaces(ours: Item, theirs: Item) -> bool:
            old, new = ([text.key for text in each.texts] for each in (ours, theirs))
            if not old:
                return ours.is_blank and not theirs.is_blank
            is_ours = all(key in existing.replaceable for key in old)
            return is_ours and (old != new or not changed.isdisjoint(new))

        translated = self._parse(self._source.write(), self._source.name, self._as_output)
        merged = Merge(self._target, translated, self._outline, existing, replaces).write()
        _read_again(self._parse, merged, self._target, existing)
        return merged


def _read_again(parse: ParseDraft, merged: bytes, target: Draft, existing: ExistingTarget) -> Draft:
    """It must have each of people's translations that the target had."""

    def translation(text: Text) -> str | None:
        return text.as_read_back if target.reading.is_output else text.existing

    own = (text for text in target.texts if text.key not in existing.replaceable)
    kept = Counter(filter(None, map(translation, own)))
    try:
        draft = parse(merged, existing.name, target.reading)
        if not existing.loses_text and (
            lost := kept - Counter(filter(None, map(translation, draft.texts)))
        ):
            raise ValueError(f"{min(lost)!r:.60} would be read differently.")
        return draft
    except ValueError as error:
        raise ValueError(
            f"{existing.name} stays as it is, since its source's new entries do not fit into it. "
            f"With them: {error}"
        ) from None
