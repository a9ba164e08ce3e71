"""Finds stand-off annotations: a row's values that name a span of one of its texts by offsets.

A name makes a value a candidate, and the text at that offset proves it, since `start` may as well
count seconds. A plain column is proven by many rows, so pass their annotations through `judged`.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from accel_pipelines.common.wording import Option
from accel_pipelines.formats.base.records import Annotation, BadRow, Keys
from accel_pipelines.formats.datasets.guessed_spans import (
    GuessedSpan,
    doubtful_span,
    is_within_a_word,
)
from accel_pipelines.formats.datasets.key_paths import value_at
from accel_pipelines.formats.datasets.offset_names import (
    Chain,
    OffsetFields,
    candidates_in,
    names_a_context,
    names_spans,
    objects_in,
    offsets_among,
)
from accel_pipelines.formats.datasets.offset_units import (
    CHARACTERS,
    TOKENS,
    UNKNOWN,
    WORDS,
    offsets_of,
    pieces_of,
    place_of,
)
from accel_pipelines.formats.datasets.packed import Packed
from accel_pipelines.formats.datasets.token_lists import TokenList, names_tokens, token_list
from accel_pipelines.translate.units import Unit

_NUMBER = re.compile(r" *-?[0-9]{1,9}(?:\.0)? *")
_BRACKETS = "[", "{"
_PACKED_OFFSET = re.compile(r"""(?:start|begin|offset|spans)\w{0,20}["']:""")
_PACKED_ANSWER = re.compile(r"""\[?\{.*(?:answer_start|char_spans|start_byte)["']:""", re.S)
_INCLUSIVE = re.compile(r"(?:char|token)_spans$|token_start$")  # MRQA's, and Prodigy's
_Texts = Mapping[Keys, str]


class _FoundSpan(NamedTuple):
    within: Keys
    start: int
    text: str
    text_at: Keys | None
    is_inclusive: bool = False
    unit: str | None = None  # unless it is its candidate's


def may_have_offsets(names: Sequence[str], cells: Iterable[str]) -> bool:
    """A quick look at a table's row, which reads only each cell's first character."""
    return bool(offsets_among(tuple(names))) or any(cell[:1] in _BRACKETS for cell in cells)


class Standoff:
    def __init__(self, row: Any, unpacks: bool = True) -> None:
        self._packed = _packed_in(row) if unpacks and isinstance(row, dict) else {}
        values = {name: each.value for name, each in self._packed.items()}
        self._row = row | values if values else row
        self._tokens: dict[Keys, TokenList] = {}
        self._has_other_tokens = False  # which stay, with all that counts them
        candidates: list[OffsetFields] = []
        for chain in objects_in(self._row, self._tokens):
            self._find_tokens(chain)
            candidates += candidates_in(chain)
        self._plain = [each for each in candidates if each.is_a_plain_column]
        candidates = [each for each in candidates if not each.is_a_plain_column]
        self._spans: list[tuple[OffsetFields, _FoundSpan]] = []
        self._misfits: set[Keys] = set()  # the texts of lists in which an item fits nothing
        for counts_tokens in False, True:
            self._prove([each for each in candidates if (each.unit == TOKENS) == counts_tokens])

    def annotations(self, units: Sequence[Unit], sources: Sequence[Keys]) -> list[Annotation]:
        """`sources` lead to the units' texts. Beside a source, only translated answers count."""
        if not (self._spans or self._tokens or self._plain):
            return []
        numbers = {(keys, units[at].target): at for at, keys in enumerate(sources)}
        found = [
            each
            for target in dict.fromkeys(language for _, language in numbers)
            for each in self._annotations(
                {keys: at for (keys, own), at in numbers.items() if own == target}, target
            )
        ]
        for each in found:
            if each.start_at and each.start_at[0] in self._packed and each.start_at[:1] in sources:
                raise BadRow(
                    f"has offsets in {each.start_at[0]!r}, which follow their text by themselves. "
                    f"Leave that column out of {Option.COLUMN}"
                )
        packed = {name: each.with_values for name, each in self._packed.items()}
        return [each._replace(packed=packed) for each in found]

    def _annotations(self, cells: Mapping[Keys, int], target: str | None) -> Iterator[Annotation]:
        copied: set[Keys] = set()
        for candidate, span in self._spans:
            cell, own = cells.get(span.within), cells.get(span.text_at or ())
            start_at, end_at = candidate.start_at, candidate.end_at
            if cell is None or (target and (own is None or "answer" not in candidate.names[-1])):
                continue
            is_quoted = isinstance(value_at(self._row, start_at), str)
            if target:
                start_at, end_at = beside(start_at, target), end_at and beside(end_at, target)
            yield Annotation(
                cell, span.start, span.text, own, start_at, end_at,
                span.text_at if own is None else None, is_quoted,
                span.unit or candidate.unit or CHARACTERS, span.is_inclusive,
            )  # fmt: skip
            for keys, text in () if target else _accepted_answers(candidate):
                if keys not in copied:
                    copied.add(keys)
                    place = self._first_places.get((span.within, text.casefold()), (-1, text))
                    own = cells.get(keys)
                    yield Annotation(cell, *place, own, None, None, keys if own is None else None)
        if target:
            return
        yield from (doubtful_span(at, "") for keys, at in cells.items() if keys in self._misfits)
        yield from (guess for each in self._plain for guess in self._guesses(each, cells))
        for tokens in self._tokens.values():
            if tokens.within in cells:
                tokens.check()
                yield Annotation(cells[tokens.within], -1, "", tokens=tokens.values)

    def _guesses(self, candidate: OffsetFields, cells: Mapping[Keys, int]) -> Iterator[GuessedSpan]:
        start, end = (self._number(keys) for keys in (candidate.start_at, candidate.end_at))
        written = value_at(self._row, candidate.start_at)
        if written in (None, "") or (start or 0) < 0:
            return
        for within, text in _texts_in(candidate.chain).items():
            if within not in cells:
                continue
            span = None
            if start is not None and not (candidate.end_at and end is None):
                span = _proven(candidate, start, end, {within: text})
                if (
                    not span
                    and end is not None
                    and _has_whole_words(text, start, end, is_within_a_word)
                ):
                    span = _FoundSpan(within, start, text[start:end], None)
            _, first, words, at, is_inclusive, _ = span or _FoundSpan(within, -1, "", None)
            own = cells.get(at or ())
            yield GuessedSpan(
                cells[within], first, words, own, candidate.start_at, candidate.end_at,
                at if own is None else None, isinstance(written, str), CHARACTERS, is_inclusive,
            )  # fmt: skip

    @cached_property
    def _first_places(self) -> dict[tuple[Keys, str], tuple[int, str]]:
        return {
            (span.within, value_at(self._row, span.text_at).casefold()): (span.start, span.text)
            for _, span in reversed(self._spans)
            if span.text_at
        }

    def _find_tokens(self, chain: Chain) -> None:
        keys, members = chain[-1]
        for name in filter(names_tokens, members):
            if found := token_list((*keys, name), members, _texts_in(chain)):
                self._tokens[found.keys] = found
            elif isinstance(members[name], dict | list) and "question" not in f"{keys}{name}":
                self._has_other_tokens |= bool(members[name])

    def _prove(self, candidates: Sequence[OffsetFields]) -> None:
        """The items of a list stand or fall together. In a list of spans, most must fit."""
        groups: dict[tuple[str, ...], list[OffsetFields]] = {}
        for each in candidates:
            groups.setdefault(tuple(each.names), []).append(each)
        for own in groups.values():
            usual = _is_inclusive(own[0])
            spans = [(each, span) for each in own if (span := self._span(each, usual))]
            if len(spans) < len(own):  # ReCoRD's ends are inclusive too.
                others = [(each, span) for each in own if (span := self._span(each, not usual))]
                spans = others if len(others) == len(own) > 1 else spans
            if len(spans) == len(own) or _is_surely_an_offset(own[0]):
                self._spans += spans
            elif 2 * len(spans) > len(own) and _is_named(own[0]):
                self._spans += spans
                self._misfits.add(spans[0][1].within)

    def _span(self, candidate: OffsetFields, is_inclusive: bool) -> _FoundSpan | None:
        start, end = (self._number(keys) for keys in (candidate.start_at, candidate.end_at))
        if start is None:
            return None
        texts = _texts_in(candidate.chain)
        if candidate.unit == TOKENS:
            return self._of_tokens(candidate, start, end, texts) if start >= 0 else None
        at = _answer_at(candidate)
        if at and "answer" in candidate.names[-1] and not candidate.is_in_list:
            return _answer(candidate, at, start, end, texts)
        if start < 0 or (candidate.end_at and end is None):
            return None
        return _proven(candidate, start, end, texts) or _unnamed(
            candidate, start, end, texts, is_inclusive
        )

    def _number(self, keys: Keys | None) -> int | None:
        """Our reader of JSON gives floats, and a table gives texts."""
        try:
            value: Any = value_at(self._row, keys) if keys else None
        except (LookupError, TypeError):
            return None
        if isinstance(value, str) and _NUMBER.fullmatch(value):
            value = float(value)
        return int(value) if type(value) in (int, float) and value % 1 == 0 else None

    @cached_property
    def _by_owner(self) -> dict[Keys, list[_FoundSpan]]:
        """The spans in characters or bytes, by the object that has them."""
        found: dict[Keys, list[_FoundSpan]] = {}
        for candidate, span in self._spans:
            found.setdefault(candidate.chain[-1][0], []).append(span)
        return found

    def _of_tokens(
        self, candidate: OffsetFields, start: int, end: int | None, texts: _Texts
    ) -> _FoundSpan | None:
        """They count the row's list of tokens, or else the words between spaces."""
        twins = self._by_owner.get(candidate.chain[-1][0], [])
        known = [*(twin.text for twin in twins), *candidate.words.values()]
        lists = {each.within: each.ranges for each in self._tokens.values()}
        within = twins[0].within if twins else _context_in(dict.fromkeys(lists, "") | dict(texts))
        if within is None or (within not in lists and self._has_other_tokens):
            return None
        text, unit = value_at(self._row, within), TOKENS if within in lists else WORDS
        pieces, usual = lists.get(within) or pieces_of(text, WORDS), _is_inclusive(candidate)
        spans = [
            _FoundSpan(
                within, first, text[first : pieces[last][1]], _answer_at(candidate), own, unit
            )
            for own in (usual, not usual)
            if start <= (last := start if end is None else end - (not own)) < len(pieces)
            for first in [pieces[start][0]]
        ]
        if proven := next((span for span in spans if span.text in known), None):
            return proven
        if spans and (unit == TOKENS or (not twins and _is_of_answers(candidate))):
            return spans[0]
        return twins[0]._replace(unit=UNKNOWN) if twins else None


def _packed_in(row: Mapping[str, Any]) -> dict[str, Packed]:
    texts = {k: v for k, v in row.items() if isinstance(v, str) and v[:1] in _BRACKETS}
    is_sought = texts and (
        offsets_among(tuple(row))
        or any(
            names_spans(k) or names_tokens(k) or _PACKED_OFFSET.search(v) for k, v in texts.items()
        )
    )
    found = {}
    for name, text in texts.items() if is_sought else ():
        try:
            found[name] = Packed(text)
        except ValueError:
            if _PACKED_ANSWER.match(text) or "answer_start" in name:
                raise BadRow(
                    f"has offsets in {name!r} that are not whole JSON or Python. Save the data as "
                    f"JSON lines or Parquet, or leave out {Option.REPLACE_SOURCE}"
                ) from None
    return found


def beside(keys: Keys, language: str) -> Keys:
    at = max(at for at, key in enumerate(keys) if isinstance(key, str))
    return (*keys[:at], f"{keys[at]}_{language}", *keys[at + 1 :])


def _texts_in(chain: Chain) -> _Texts:
    """With a context one step aside, as in `document.html`."""
    texts = {}
    for keys, members in chain:
        for name, value in members.items():
            if isinstance(value, str):
                texts[(*keys, name)] = value
            elif isinstance(value, dict) and names_a_context(name):
                texts |= {(*keys, name, k): v for k, v in value.items() if isinstance(v, str)}
    return texts


def _context_in(texts: _Texts) -> Keys | None:
    return max(texts, key=lambda keys: (names_a_context(keys[-1]), len(texts[keys])), default=None)


def _is_of_answers(candidate: OffsetFields) -> bool:
    return any("answer" in name for name in candidate.names)


def _is_surely_an_offset(candidate: OffsetFields) -> bool:
    return "answer" in candidate.names[-1] or bool(candidate.unit and _is_of_answers(candidate))


def _is_named(candidate: OffsetFields) -> bool:
    """As an item of `entities` is, or `start_char`."""
    return candidate.unit == CHARACTERS or any(map(names_spans, candidate.names[-2:]))


def _is_inclusive(candidate: OffsetFields) -> bool:
    """Where nothing proves it."""
    return any(map(_INCLUSIVE.search, candidate.names[-2:]))


def _answer_at(candidate: OffsetFields) -> Keys | None:
    """Outside an answer, `text` is one only beside a context."""
    keys = candidate.answer_at
    has_context = any(names_a_context(name) for _, own in candidate.chain for name in own)
    return keys if keys and (has_context or "answer" in str(keys).lower()) else None


def _accepted_answers(candidate: OffsetFields) -> Iterator[tuple[Keys, str]]:
    """MRQA repeats them in a list, by which it scores a model."""
    if any("detected_answers" in name for name in candidate.names):
        for keys, members in candidate.chain:
            answers = members.get("answers")
            for at, text in enumerate(answers if isinstance(answers, list) else ()):
                yield from [((*keys, "answers", at), text)] if isinstance(text, str) else ()


def _answer(
    candidate: OffsetFields, at: Keys, start: int, end: int | None, texts: _Texts
) -> _FoundSpan | None:
    """The name is proof enough. Some of SQuAD's own offsets are off by a character or two."""
    answer, unit = candidate.words[at], candidate.unit or CHARACTERS

    def fitness(keys: Keys) -> tuple[bool, bool, bool, int]:
        text = texts[keys]
        is_there = text.startswith(answer, place_of(start, text, unit))
        return keys[-1] == "context", is_there, answer in text, len(text)

    if (within := max((keys for keys in texts if keys != at), key=fitness, default=None)) is None:
        return None
    if answer not in (text := texts[within]) and not names_a_context(within[-1]):
        return None  # It may count a recording's seconds.
    first = place_of(start, text, unit)
    is_inclusive = bool(answer) and end == start + offsets_of(0, len(answer), answer, unit)[1] - 1
    return _FoundSpan(within, nearest(answer, text, first), answer, at, is_inclusive)


def _proven(
    candidate: OffsetFields, start: int, end: int | None, texts: _Texts
) -> _FoundSpan | None:
    unit = candidate.unit or CHARACTERS
    fitting = [
        _FoundSpan(within, first, own, at, is_inclusive)
        for within, text in texts.items()
        if candidate.words and (first := place_of(start, text, unit)) < len(text)
        for at, own in candidate.words.items()
        if own and at != within and text.startswith(own, first)
        for is_inclusive in (False, True)
        if end is None or place_of(end + is_inclusive, text, unit) == first + len(own)
    ]
    return max(fitting, key=lambda s: (len(texts[s.within]), len(s.text)), default=None)


def _unnamed(
    candidate: OffsetFields, start: int, end: int | None, texts: _Texts, is_inclusive: bool
) -> _FoundSpan | None:
    """Without its words, a span must hold whole ones of the main text, unless its name is sure."""
    is_sure, text_at = _is_surely_an_offset(candidate), _answer_at(candidate)
    if not is_sure and not _is_named(candidate):
        return None
    if is_sure:
        within = _context_in({keys: text for keys, text in texts.items() if keys != text_at})
    else:
        is_own = candidate.is_in_list or len(candidate.chain) == 1
        outer = _texts_in(candidate.chain[-1:] if is_own else candidate.chain[:-1])
        within = max(outer, key=lambda keys: len(outer[keys]), default=None)
    if within is None:
        return None
    text, unit = texts[within], candidate.unit or CHARACTERS
    is_sure = is_sure and (candidate.unit is not None or names_a_context(within[-1]))
    first = place_of(start, text, unit)
    if end is not None:
        last = max(place_of(end + is_inclusive, text, unit), first + is_sure)
    else:  # the word there
        ends = (each[1] for each in pieces_of(text, TOKENS) if each[1] > first)
        last = next(ends, 0) if is_sure else 0
    is_whole = _has_whole_words(text, first, last, lambda edge: edge.isascii() and edge.isalnum())
    if not (is_whole or (is_sure and first < last <= len(text))):
        return None
    return _FoundSpan(within, first, text[first:last], text_at if is_sure else None, is_inclusive)


def _has_whole_words(text: str, start: int, end: int, is_cut: Callable[[str], bool]) -> bool:
    edges = (text[at - 1 : at + 1] for at in (start, end) if 0 < at < len(text))
    own = text[start:end]
    return start < end <= len(text) and own == own.strip() and not any(map(is_cut, edges))


def nearest(words: str, text: str, place: int) -> int:
    """The start of that occurrence, or -1."""
    starts = (each.start() for each in re.finditer(f"(?={re.escape(words)})", text))
    return min(starts, key=lambda start: abs(start - place), default=-1) if words else -1
