"""Markup around a part of a word, such as a drop cap. A model can only place it on whole words."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import regex

from accel_pipelines.common.splicing import spliced
from accel_pipelines.languages.scripts import UNSPACED
from accel_pipelines.translate.protect.tags import MARK, PAIR, TAG

_LETTER = rf"[[\p{{L}}\p{{M}}]--[{UNSPACED}]]"
_REST_OF_WORD = regex.compile(rf"{_LETTER}*", regex.V1)
_START_OF_WORD = regex.compile(rf"(?r){_LETTER}*", regex.V1)
_CHARACTER = regex.compile(r"(?=[\p{L}\p{N}])\X")
_LEADING_SIGNS = regex.compile(r"(?r)(?:[\p{P}--/]|(?<=«)\s)*", regex.V1)
_ORDINAL = regex.compile(r"(?:\D*\d+\.?)?")
_STAND_IN = "\ufffc"  # for a tag that parts words
_LONGEST_WORD = 64


@dataclass
class _PlacedTag:
    written: str
    name: str
    closes: bool
    place: int  # in the text without its tags

    @property
    def length(self) -> int:
        """Of its stand-in."""
        return int(not self.name.startswith((PAIR, MARK)))


class _Tagged:
    def __init__(self, text: str) -> None:
        self.tags: list[_PlacedTag] = []
        parts, place, length = [], 0, 0
        for tag in TAG.finditer(text):
            length += tag.start() - place
            self.tags.append(_PlacedTag(tag[0], tag["name"], bool(tag["closes"]), length))
            stand_in = "" if tag["kind"] in (PAIR, MARK) else _STAND_IN
            parts += [text[place : tag.start()], stand_in]
            place, length = tag.end(), length + len(stand_in)
        self.text = "".join([*parts, text[place:]])
        openings = {tag.name: tag for tag in self.tags if not tag.closes}
        self.pairs = {
            tag.name: (openings[tag.name], tag)
            for tag in self.tags
            if tag.closes and tag.name in openings
        }

    def held(self, name: str) -> str:
        opening, closing = self.pairs[name]
        return self.text[opening.place : closing.place]

    def letters_around(self, name: str) -> tuple[str, str]:
        """Those of its first and last words that a pair leaves out."""
        text, (start, end) = self.text, (tag.place for tag in self.pairs[name])
        before = _START_OF_WORD.match(text, max(start - _LONGEST_WORD, 0), start)[0]
        after = _REST_OF_WORD.match(text, end, end + _LONGEST_WORD)[0]
        starts_within = start < end and _REST_OF_WORD.match(text, start, start + 1)[0]
        ends_within = start < end and _REST_OF_WORD.match(text, end - 1, end)[0]
        return before if starts_within else "", after if ends_within else ""

    def written(self) -> str | None:
        """None if its pairs have come to cross."""
        opened: list[str] = []
        for tag in sorted(self.tags, key=lambda tag: tag.place):
            if tag.closes and opened[-1:] != [tag.name]:
                return None
            if tag.name.startswith(PAIR):
                opened.pop() if tag.closes else opened.append(tag.name)
        return spliced(self.text, ((t.place, t.place + t.length, t.written) for t in self.tags))


def narrowed(translation: str, source: str, initials: Collection[str] = ()) -> str:
    """With each pair that held a part of a word on a part again, where there is one like it.

    `initials` names the pairs that may be drop caps though they hold a whole word.
    """
    if f"<{PAIR}" not in source:
        return translation
    ours, theirs = _Tagged(source), _Tagged(translation)
    if ours.text == theirs.text:
        return source if len(ours.tags) == len(theirs.tags) and _has_parts(ours) else translation
    head = _head(ours, theirs, initials)
    for name in ours.pairs.keys() & theirs.pairs.keys() - {tag.name for tag in head}:
        _narrow(name, ours, theirs)
    translation = theirs.written() or translation
    # The pairs that go on after the initial come along, unless they would cross others.
    closed = {tag.name for tag in head if tag.closes}
    for own in (head, [tag for tag in head if tag.name in closed]) if head else ():
        if found := _with_head(_Tagged(translation), own, ours):
            return found
    return translation


def _has_parts(source: _Tagged) -> bool:
    return any(any(source.letters_around(name)) for name in source.pairs)


def _head(source: _Tagged, translation: _Tagged, initials: Collection[str]) -> list[_PlacedTag]:
    """The tags around the text's first letter, if a pair holds only that."""
    first = _CHARACTER.search(source.text)
    if first is None or not first[0][0].isalpha():
        return []
    names = set()
    for name, (opening, closing) in source.pairs.items():
        if opening.place <= first.start() and closing.place == first.end():
            is_name = name in translation.pairs and translation.held(name) == first[0]
            is_word = name in initials and not first[0].islower() and not is_name
            names |= {name} if is_word or source.letters_around(name)[1] else set()
    return [
        tag
        for tag in (source.tags if names else ())
        if tag.place <= first.end()
        and tag.name in source.pairs
        and source.pairs[tag.name][1].place >= first.end()
    ]


def _with_head(translation: _Tagged, head: Sequence[_PlacedTag], source: _Tagged) -> str | None:
    """A drop cap stays at the start, wherever its word has gone."""
    if (first := _CHARACTER.search(translation.text)) is None:
        return None
    letter = _CHARACTER.search(source.text).start()
    signs = _LEADING_SIGNS.match(translation.text, 0, first.start()).start()
    closed = {tag.name for tag in head if tag.closes} | translation.pairs.keys()
    before, after = list[_PlacedTag](), list[_PlacedTag]()
    for tag in (tag for tag in head if tag.name in closed):
        if tag.place > letter:
            after.append(replace(tag, place=first.end()))
        else:
            is_after_signs = bool(source.text[: tag.place].strip())
            before.append(replace(tag, place=first.start() if is_after_signs else signs))
    moved = {(tag.name, tag.closes) for tag in [*before, *after]}
    others = [tag for tag in translation.tags if (tag.name, tag.closes) not in moved]
    earlier = [tag for tag in others if tag.place <= first.start()]
    for tag in before if earlier else ():
        tag.place = max(tag.place, earlier[-1].place + earlier[-1].length)
    translation.tags = [*earlier, *before, *after, *others[len(earlier) :]]
    return translation.written()


def _narrow(name: str, source: _Tagged, translation: _Tagged) -> None:
    """Emphasis on some letters of a word that has changed stays on all of it."""
    (before, after), held = source.letters_around(name), source.held(name)
    (opening, closing), text = translation.pairs[name], translation.text
    start, end = opening.place, closing.place
    if held.isalpha() and source.text[: source.pairs[name][0].place][-1:].isdigit():
        opening.place = _ORDINAL.match(text, start, end).end()  # as in a raised `st` after `1`
        return
    if not (before or after) or any(translation.letters_around(name)):
        return
    first = _CHARACTER.search(text, start, end)
    if (at := text.find(before + held + after, start, end)) >= 0:
        start, end = at + len(before), at + len(before + held)
    elif first and _CHARACTER.fullmatch(held):  # an access key, or a letter of an acronym
        same = regex.search(regex.escape(held), text, regex.I, start, end) if before else None
        start, end = (same or first).span()
    elif first and _CHARACTER.fullmatch(before) and first.end() < end:  # small capitals
        start = first.end()
    opening.place, closing.place = start, end


def widened(text: str) -> str:
    """Without a tag within a word, for a model that sees a placeholder for each."""
    if f"<{PAIR}" not in text and f"<{MARK}" not in text:
        return text
    own, last = _Tagged(text), 0
    for tag in own.tags:
        before = _START_OF_WORD.match(own.text, max(tag.place - _LONGEST_WORD, 0), tag.place)[0]
        after = _REST_OF_WORD.match(own.text, tag.place, tag.place + _LONGEST_WORD)[0]
        if before and after:
            opens = tag.name in own.pairs and not tag.closes
            tag.place += -len(before) if opens else len(after)
        tag.place = last = max(tag.place, last)
    return own.written() or text
