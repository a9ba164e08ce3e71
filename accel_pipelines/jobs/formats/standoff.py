"""Finds stand-off annotations: a row's values that name a span of one of its texts by offsets.

A name makes a value a candidate, and the text at that offset proves it, since `start` may as well
count seconds or tokens.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from accel_pipelines.jobs.formats.key_paths import value_at
from accel_pipelines.jobs.formats.records import Annotation, Cell, Keys, Reading

_START = re.compile(
    r"(?i)(?!.*(?:end|token|word|line|byte|time))"
    r"(.*?)(?:start|begin|offset)(s?|_?(?:char|offset|index|idx|pos|position)s?)"
)
_NUMBER = re.compile(r" *-?[0-9]{1,9}(?:\.0)? *")
_ANSWER_TEXT = re.compile(r"(?i)(?:answers?[._]?)?(?:texts?)?")
_LIST_OF_SPANS = re.compile(r"(?i)spans|ent(?:itie)?s|mentions|annotations|labels?")
# What cannot be carried over: anywhere, in a workbook's header, and within a table's cell.
OTHER_OFFSETS, ANY_ANSWERS = re.compile("char_spans|start_byte"), re.compile("answer_start")
PACKED_ANSWERS = re.compile(r"""(?<=['"])answer_start(?=['"]: )""")
_Texts = Mapping[Keys, str]


class Offsets(NamedTuple):
    """The names of an object's members."""

    start: str
    end: str | None

    @property
    def are_of_answers(self) -> bool:
        return "answer" in self.start.lower()


class _Span(NamedTuple):
    within: Keys
    start: int
    text: str
    start_at: Keys
    end_at: Keys | None
    text_at: Keys | None


def annotations_in(row: Any, cells: Sequence[Cell], sources: Sequence[Keys]) -> list[Annotation]:
    """`sources` lead to the cells' texts. Beside a source, only translated answers get offsets."""
    spans = list(_spans(row))
    numbers = {(keys, cells[at].target): at for at, keys in enumerate(sources)} if spans else {}
    found = []
    for target in dict.fromkeys(language for _, language in numbers):
        for span in spans:
            cell, own = (numbers.get((keys or (), target)) for keys in (span.within, span.text_at))
            is_quoted = isinstance(value_at(row, span.start_at), str)
            places = span.start_at, span.end_at, span.text_at if own is None else None
            if cell is not None and target is None:
                found.append(Annotation(cell, span.start, span.text, own, *places, is_quoted))
            elif cell is not None and target and own is not None and _is_answer(span):
                end_at = span.end_at and beside(span.end_at, target)
                start_at = beside(span.start_at, target)
                found.append(
                    Annotation(cell, span.start, span.text, own, start_at, end_at, None, is_quoted)
                )
    return found


def warn_of_stale_offsets(names: Iterable[str], pattern: re.Pattern[str], reading: Reading) -> None:
    if reading.replace_source and (found := next(filter(None, map(pattern.search, names)), None)):
        reading.warn(f"The offsets in {found[0]} are not carried over, and fit only the source.")


def beside(keys: Keys, language: str) -> Keys:
    at = _last_name(keys)
    return (*keys[:at], f"{keys[at]}_{language}", *keys[at + 1 :])


def _last_name(keys: Keys) -> int:
    return max(at for at, key in enumerate(keys) if isinstance(key, str))


def _is_answer(span: _Span) -> bool:
    return Offsets(str(span.start_at[_last_name(span.start_at)]), None).are_of_answers


@lru_cache(256)
def offsets_among(names: tuple[str, ...]) -> list[Offsets]:
    lower = {name.lower(): name for name in names}
    starts = filter(None, map(_START.fullmatch, names))
    return [Offsets(each[0], lower.get(f"{each[1]}end{each[2]}".lower())) for each in starts]


def names_an_answer(name: str) -> bool:
    return bool(_ANSWER_TEXT.fullmatch(name))


def names_spans(name: str | int) -> bool:
    return bool(_LIST_OF_SPANS.fullmatch(str(name)))


def objects_in(
    value: Any, keys: Keys = (), outer: tuple[tuple[Keys, Any], ...] = ()
) -> Iterator[tuple[tuple[Keys, Any], ...]]:
    """Each with its keys, and after the objects around it."""
    if isinstance(value, dict):
        yield (chain := (*outer, (keys, value)))
        for name, member in value.items():
            if isinstance(member, dict | list):
                yield from objects_in(member, (*keys, name), chain)
    elif isinstance(value, list) and value and isinstance(value[0], dict | list):
        for at, item in enumerate(value):
            yield from objects_in(item, (*keys, at), outer)


def _spans(row: Any) -> Iterator[_Span]:
    """One value that is no offset shows that its like in the other items are none."""
    groups: dict[Keys, list[_Span | None]] = {}
    for chain in objects_in(row):
        keys, members = chain[-1]
        for name, own in _candidates(chain):
            group = (*(key for key in keys if isinstance(key, str)), name)
            groups.setdefault(group, []).extend(own)
        for name in filter(names_spans, members):
            if isinstance(items := members[name], list) and items and isinstance(items[0], list):
                texts = _texts_in(chain[-1:])  # as in [[0, 5, "PER"]]
                groups[(*keys, name)] = [
                    _unnamed(item[:2], (*keys, name, at, 0), (*keys, name, at, 1), texts)
                    if isinstance(item, list) and len(item) > 1
                    else None
                    for at, item in enumerate(items)
                ]
    for spans in groups.values():
        yield from filter(None, spans) if all(spans) else ()


def _candidates(chain: Sequence[tuple[Keys, Any]]) -> Iterator[tuple[str, list[_Span | None]]]:
    keys, members = chain[-1]
    for offsets in offsets_among(tuple(members)):
        starts = members[offsets.start]
        texts = _texts_in(chain)
        items = [(at,) for at in range(len(starts))] if isinstance(starts, list) else [()]
        find = _answer if offsets.are_of_answers else _proven
        spans = [find(_Item(keys, members, at), offsets, texts) for at in items]
        yield offsets.start, [*filter(None, spans)] if offsets.are_of_answers else spans


def _texts_in(chain: Sequence[tuple[Keys, Any]]) -> _Texts:
    return {
        (*keys, name): value
        for keys, members in chain
        for name, value in members.items()
        if isinstance(value, str)
    }


class _Item(NamedTuple):
    """An object, or one index of its lists, as `datasets` keeps a list of objects."""

    keys: Keys
    members: Mapping[str, Any]
    at: tuple[int, ...]

    def place(self, name: str) -> Keys:
        return (*self.keys, name, *self.at)

    def value(self, name: str) -> Any:
        value = self.members[name]
        if not self.at:
            return value
        return value[self.at[0]] if isinstance(value, list) and self.at[0] < len(value) else None

    def texts(self) -> dict[str, str]:
        return {name: own for name in self.members if isinstance(own := self.value(name), str)}

    def span(self, offsets: Offsets, name: str, within: Keys, start: int) -> _Span:
        end_at = self.place(offsets.end) if offsets.end else None
        start_at = self.place(offsets.start)
        return _Span(within, start, self.value(name), start_at, end_at, self.place(name))


def _answer(item: _Item, offsets: Offsets, texts: _Texts) -> _Span | None:
    """The name is proof enough. Some of SQuAD's own offsets are off by a character or two."""
    name = next(filter(names_an_answer, item.texts()), None)
    if name is None or (start := _whole(item.value(offsets.start))) is None:
        return None
    answer, others = item.value(name), [keys for keys in texts if keys != item.place(name)]

    def fitness(keys: Keys) -> tuple[bool, bool, bool, int]:
        text = texts[keys]
        return keys[-1] == "context", text.startswith(answer, start), answer in text, len(text)

    if (within := max(others, key=fitness, default=None)) is None:
        return None
    return item.span(offsets, name, within, nearest(answer, texts[within], start))


def _proven(item: _Item, offsets: Offsets, texts: _Texts) -> _Span | None:
    start = _whole(item.value(offsets.start))
    end = _whole(item.value(offsets.end)) if offsets.end else None
    if start is None or start < 0 or (offsets.end and end is None):
        return None
    fitting = [
        (len(text), len(own), keys, name)
        for name, own in item.texts().items()
        for keys, text in texts.items()
        if own and name not in offsets and keys != item.place(name) and text.startswith(own, start)
        if end in (None, start + len(own))
    ]
    if fitting:
        *_, within, name = max(fitting, key=lambda each: each[:2])
        return item.span(offsets, name, within, start)
    if not offsets.end or not any(map(names_spans, item.keys[-2:])):
        return None
    outer = {keys: text for keys, text in texts.items() if keys[:-1] != item.keys}
    return _unnamed((start, end), item.place(offsets.start), item.place(offsets.end), outer)


def _unnamed(ends: Sequence[Any], start_at: Keys, end_at: Keys, texts: _Texts) -> _Span | None:
    """Without its words, a span must hold whole ones of the longest text."""
    start, end = map(_whole, ends)
    within = max(texts, key=lambda keys: len(texts[keys]), default=None)
    if within is None or start is None or end is None:
        return None
    text = texts[within]
    if not 0 <= start < end <= len(text) or (own := text[start:end]) != own.strip():
        return None
    edges = (text[at - 1 : at + 1] for at in (start, end) if 0 < at < len(text))
    is_cut = any(edge.isascii() and edge.isalnum() for edge in edges)
    return None if is_cut else _Span(within, start, own, start_at, end_at, None)


def _whole(value: Any) -> int | None:
    """Our reader of JSON gives floats, and a table gives texts."""
    if isinstance(value, str) and _NUMBER.fullmatch(value):
        value = float(value)
    return int(value) if type(value) in (int, float) and value % 1 == 0 else None


def nearest(words: str, text: str, place: int) -> int:
    """The start of that occurrence, or -1."""
    starts = (each.start() for each in re.finditer(f"(?={re.escape(words)})", text))
    return min(starts, key=lambda start: abs(start - place), default=-1) if words else -1
