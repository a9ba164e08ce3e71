"""Parsers for `ReadOptions.existing`, whose translations show as `Text.existing`."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace

from accel_pipelines.formats.base.document_reader import Parsed
from accel_pipelines.formats.base.inline import Text
from accel_pipelines.formats.base.records import ExistingTarget, ReadOptions
from accel_pipelines.formats.base.source_document import SourceDocument
from accel_pipelines.formats.takeover.merging import Merge
from accel_pipelines.formats.takeover.outline import Item, Outline, numbered
from accel_pipelines.translate.protect.edited_tags import with_source_tags
from accel_pipelines.translate.units import ByPerson

_ParseSource = Callable[[bytes, str, ReadOptions], SourceDocument]


def parse_bilingual(
    parse: _ParseSource, outline: Outline, data: bytes, name: str, options: ReadOptions
) -> Parsed:
    """The source's new entries join the target, which is then filled like any input."""
    source, existing = parse(data, name, options), options.existing
    if existing is None or existing.data == data or not existing.data.strip():
        return source

    def replaces(ours: Item, theirs: Item) -> bool:
        is_filled = [any(text.existing for text in each.texts) for each in (ours, theirs)]
        return not ours.translates(theirs) or (is_filled == [False, True] and not ours.revived)

    own = replace(options, encoding="utf-8")  # --encoding is the input's.
    source = parse(source.write(), name, own)  # A template's copies are no translations.
    target = parse(existing.data, existing.name, own)
    merged = Merge(target, source, outline, existing, replaces).write()
    return _read_again(parse, merged, target, existing)


def parse_monolingual(
    parse: _ParseSource, outline: Outline, data: bytes, name: str, options: ReadOptions
) -> Parsed:
    source, existing = parse(data, name, options), options.existing
    if existing is None or not existing.data.strip():
        return source
    return _Filling(source, existing, parse, outline)


class _Filling:
    """The source is translated as ever, and the target then takes the entries that it needs."""

    def __init__(
        self,
        source: SourceDocument,
        existing: ExistingTarget,
        parse: _ParseSource,
        outline: Outline,
    ) -> None:
        self._source, self._existing, self._parse, self._outline = source, existing, parse, outline
        self.texts, self.links, self.size = source.texts, source.links, source.size
        self.rest = ""
        self._as_output = replace(source.options, encoding="utf-8", is_output=True)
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


def _read_again(
    parse: _ParseSource, merged: bytes, target: SourceDocument, existing: ExistingTarget
) -> SourceDocument:
    """It must have each of people's translations that the target had."""

    def translation(text: Text) -> str | None:
        return text.as_read_back if target.options.is_output else text.existing

    own = (text for text in target.texts if text.key not in existing.replaceable)
    kept = Counter(filter(None, map(translation, own)))
    try:
        document = parse(merged, existing.name, target.options)
        if not existing.loses_text and (
            lost := kept - Counter(filter(None, map(translation, document.texts)))
        ):
            raise ValueError(f"{min(lost)!r:.60} would be read differently.")
        return document
    except ValueError as error:
        raise ValueError(
            f"{existing.name} stays as it is, since its source's new entries do not fit into it. "
            f"With them: {error}"
        ) from None
