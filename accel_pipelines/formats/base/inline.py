"""One text of a document: words, and codes for the markup that its parser found among them."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

from accel_pipelines.formats.base.records import Annotation, Values
from accel_pipelines.translate.protect.edited_tags import described, portable_markup
from accel_pipelines.translate.protect.tags import (
    COUNT,
    KINDS,
    PAIR,
    TAG,
    WORD,
    Syntax,
    repaired,
    tag_of,
    without_tags,
)
from accel_pipelines.translate.protect.word_parts import narrowed
from accel_pipelines.translate.units import ByPerson

Escape = Callable[[str], str]


@dataclass(frozen=True)
class InlineCode:
    kind: str
    identity: str  # the same in the source and in the output
    write: Callable[[str], str]  # from its children's markup
    children: Sequence["str | InlineCode"] = ()
    escape: Escape | None = None  # for the text within it, if that is written in its own way
    portable: tuple[str, str] | None = None  # its markup, if that would work anywhere
    sample: int = 0  # for a count
    may_be_initial: bool = False  # It may be a drop cap even around a whole word, such as "I".


Piece = str | InlineCode


def literal(
    kind: str, opening: str, closing: str = "", children: Sequence[Piece] = ()
) -> InlineCode:
    def write(inner: str) -> str:
        return opening + inner + closing

    return InlineCode(kind, opening + closing, write, children, portable=(opening, closing))


def split(
    pieces: Iterable[Piece],
    find: Callable[[str], Iterable[re.Match[str]]],
    code: Callable[[re.Match[str]], Piece | list[Piece]],
) -> list[Piece]:
    """With what `code` makes of each match in their strings."""
    found: list[Piece] = []
    for piece in pieces:
        own, place = list[Piece](), 0
        for match in find(piece) if isinstance(piece, str) else ():
            new = code(match)
            own += [match.string[place : match.start()], *(new if isinstance(new, list) else [new])]
            place = match.end()
        found += merged([*own, piece[place:]]) if isinstance(piece, str) else [piece]
    return found


def merged(pieces: Iterable[Piece]) -> list[Piece]:
    """With no empty string, and no two side by side."""
    found: list[Piece] = []
    for is_text, run in groupby(filter(None, pieces), lambda piece: isinstance(piece, str)):
        own = list(run)
        found += ["".join(map(str, own))] if is_text else own
    return found


def plain_text(pieces: Iterable[Piece]) -> str:
    return "".join(p if isinstance(p, str) else plain_text(p.children) for p in pieces)


def has_words(text: str) -> bool:
    """Digits count, so that a text is one in the output too, where `one` may have become `1`."""
    return any(map(str.isalnum, text))


def markup_of(pieces: Iterable[Piece], escape: Escape) -> str:
    return "".join(
        escape(p) if isinstance(p, str) else p.write(markup_of(p.children, p.escape or escape))
        for p in pieces
    )


class Text:
    def __init__(
        self,
        pieces: Sequence[Piece],
        syntax: Syntax = Syntax.PROSE,
        key: str = "",
        existing: str | None = None,
        is_portable: bool = False,
    ) -> None:
        """`key` names it within its file. `existing` is a translation that the file has already.
        `is_portable` says that a person may add or remove its markup."""
        self.pieces, self.syntax, self.key, self.existing = pieces, syntax, key, existing
        self._is_portable = is_portable
        self.codes: dict[str, InlineCode] = {}
        self.tagged = "".join(self._tagged(pieces))
        self.place = 0  # in its document
        self.line: int | None = None
        self.label: str | None = key or None  # for flags
        self.target: str | None = None  # the language, if the translation goes beside the source
        self.beside = ""  # that source, as an output is read
        self.list_marker = ""  # as a record's
        self.context: str | None = None  # as a unit's
        self.fields: Sequence[tuple[str, object]] = ()  # as a record's
        self.is_draft = False  # as a unit's
        self.is_approved = False  # as an output is read
        self.faults: list[str] = []  # reasons to flag whatever the model makes of it
        self.annotations: Sequence[Annotation] = ()  # as a record's
        self.translation: str | None = None
        self.values: Values | None = None  # of its annotations, with the translation

    def flags(self, translation: str) -> list[str]:
        """The reasons that only its format knows, for the model's translation."""
        return self.faults

    def _tagged(self, pieces: Sequence[Piece]) -> Iterator[str]:
        # What only looks like one of our tags goes through as a word.
        for each in split(merged(pieces), TAG.finditer, _lookalike):
            if isinstance(each, str):
                yield each
                continue
            name = f"{each.kind}{each.sample if each.kind == COUNT else len(self.codes) + 1}"
            self.codes[name] = each
            yield tag_of(name)
            if each.kind == PAIR:
                yield from self._tagged(each.children)
                yield tag_of(name, closes=True)

    @property
    def code_digests(self) -> dict[str, str]:
        return {name: described(code.identity) for name, code in self.codes.items()}

    @property
    def as_read_back(self) -> str:
        def tag(found: re.Match[str]) -> str:
            code = self.codes[found["name"]]
            markup = described(code.identity, code.portable if self._is_portable else None)
            return tag_of(found["name"], bool(found["closes"]), markup)

        return TAG.sub(tag, self.tagged)

    @property
    def is_by_person(self) -> bool:
        return isinstance(self.translation, ByPerson)

    @property
    def is_new(self) -> bool:
        """For a file that holds both languages: whether there is a translation to write."""
        return self.is_by_person or self.translation not in (None, self.existing)

    @property
    def is_changed(self) -> bool:
        return self.translation not in (None, self.tagged)

    def translated(self) -> Sequence[Piece]:
        """A model's translation without words would lose the text, so the source stands for it."""
        if self.translation is None or not (
            self.is_by_person or has_words(without_tags(self.translation))
        ):
            return self.pieces
        may_lack = KINDS if self._is_portable else (PAIR,)
        text, place = repaired(self.translation, self.tagged, may_lack), 0
        if not self.is_by_person:
            initials = {name for name, code in self.codes.items() if code.may_be_initial}
            text = narrowed(text, self.tagged, initials)
        opened: list[tuple[InlineCode | None, list[Piece]]] = [(None, [])]
        for tag in TAG.finditer(text):
            opened[-1][1].append(text[place : tag.start()])
            place = tag.end()
            if tag["closes"]:
                code, children = opened.pop()
                assert code is not None
                opened[-1][1].append(replace(code, children=merged(children)))
                continue
            code = self.codes.get(tag["name"]) or literal(
                tag["kind"], *portable_markup(tag["markup"])
            )
            if code.kind == PAIR:
                opened.append((code, []))
            else:
                opened[-1][1].append(code)
        return merged([*opened[0][1], text[place:]])

    def written(self, escape: Escape) -> str | None:
        """None if the source's own bytes can stay."""
        return markup_of(self.translated(), escape) if self.is_changed else None


def _lookalike(tag: re.Match[str]) -> InlineCode:
    return InlineCode(WORD, tag[0], str, [tag[0]])
