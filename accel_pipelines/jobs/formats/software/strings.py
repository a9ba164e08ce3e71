"""A program's string: its placeholders, and the signs that must not become new ones."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from accel_pipelines.jobs.formats.documents.inline import (
    Code,
    Piece,
    Text,
    literal,
    markup_of,
    plain_text,
    split,
)
from accel_pipelines.jobs.text.spans import marked_spans
from accel_pipelines.jobs.text.tags import COUNT, POSITIONAL, WORD, Syntax

PRINTF = (
    r"%(?:\d+\$|\([^()\s]+\))?[-+#0',I]{0,3}(?:\d+|\*(?:\d+\$)?)?(?:\.(?:\d*|\*(?:\d+\$)?))?"
    r"(?:(?:hh|ll|[hlLqjzt])?[A-Za-z@]|<\w+>)"
)
_IN_ORDER = re.compile(r"%(?![\d]+\$|\(|L?\d\d?$|L?n$|m$|%)|\{\}")
_COUNT = re.compile(
    r"%(?:\d+\$)?[\d',]*(?:hh|ll|[hlqjzt])?[diu]|%L?n|%arg|%\(\w+\)d"
    r"|\W+(?:n|num|number|count|total)\b.*"
)
_ACCESS_KEY = r"(?<!{0}){0}(?=[^\W_])(?!\w+;)"
_LONGEST_LABEL = 60


@dataclass(frozen=True)
class Dialect:
    placeholder: re.Pattern[str]
    # For a string that has a placeholder with that sign: how the sign is written as text.
    escapes: Mapping[str, str] = field(default_factory=dict)
    access_key: str = ""  # the signs that may mark one
    always_escapes: bool = False


QT = Dialect(re.compile(r"%L?(?:\d\d?|n)"), access_key="&")
C_FORMAT = Dialect(re.compile(rf"%%|(?<!\d){PRINTF}"), {"%": "%%"})


class String:
    def __init__(
        self,
        pieces: Sequence[Piece],
        dialect: Dialect,
        key: str,
        sample: int | None = None,
        existing: str | None = None,
    ) -> None:
        """With a `sample`, it is a plural's form for that number."""
        self._dialect, self._access_key = dialect, ""
        if len(pieces) == 1 and isinstance(pieces[0], str):
            pieces = [self._without_access_key(pieces[0])]
        self.placeholders = dialect.placeholder.findall(plain_text(pieces))
        self._count, self._sample = (
            count_among(self.placeholders) if sample is not None else None,
            sample,
        )
        self.text = Text(self._with_codes(pieces), Syntax.STRING, key, existing)

    def _without_access_key(self, label: str) -> str:
        """As in `Save &As` and `E_xit`, but not in `R&D` or `file_name`."""
        for sign in self._dialect.access_key:
            marks = list(re.finditer(_ACCESS_KEY.format(sign), label))
            if (
                len(marks) != 1
                or len(label) > _LONGEST_LABEL
                or label.replace("&&", "").count(sign) > 1
            ):
                continue
            at = marks[0].start()
            before = re.search(r"\S*$", label[:at])[0]  # type: ignore[index]
            is_within = (
                before.isalpha() and (sign == "&" or before.istitle()) and label[at + 1].islower()
            )
            if not before or is_within:
                self._access_key = sign + label[at + 1]
                return (label[:at] + label[at + 1 :]).replace("&&", "&")
        return label

    def _with_codes(self, pieces: Sequence[Piece]) -> list[Piece]:
        """A placeholder that is known by its looks stays in the text, for the memory's sake."""
        found: list[Piece] = []
        for piece in pieces:
            if isinstance(piece, Code):
                is_count = piece.kind == WORD and self._takes_count(plain_text(piece.children))
                inner = piece.children if piece.kind == WORD else self._with_codes(piece.children)
                kind = COUNT if is_count else piece.kind
                found.append(replace(piece, kind=kind, children=inner, sample=self._sample or 0))
                continue
            spans = marked_spans(piece) if self.placeholders else []
            known = {place for span in spans for place in range(span.start, span.end)}

            def code(match: re.Match[str], known: set[int] = known) -> Piece:
                if self._takes_count(match[0]):
                    return replace(literal(COUNT, match[0]), sample=self._sample or 0)
                if known.issuperset(range(*match.span())):
                    return match[0]
                return literal(POSITIONAL if _IN_ORDER.match(match[0]) else WORD, match[0])

            found += split(piece, self._dialect.placeholder, code)
        return found

    def _takes_count(self, placeholder: str) -> bool:
        if is_count := placeholder == self._count:
            self._count = None
        return is_count

    def guarded(self, text: str) -> str:
        """Only the source's placeholders are such."""
        dialect = self._dialect
        escapes = {
            sign: escape
            for sign, escape in dialect.escapes.items()
            if dialect.always_escapes or any(sign in each for each in self.placeholders)
        }
        if not escapes:
            return text
        kept = sorted({*self.placeholders, *escapes.values(), *escapes}, key=len, reverse=True)
        return re.sub(
            "|".join(map(re.escape, kept)), lambda each: escapes.get(each[0], each[0]), text
        )

    def value(self) -> str:
        """The translation, for a format without markup."""
        if not self.text.is_changed:
            value = markup_of(self.text.pieces, str)
        else:
            value = markup_of(self.text.translated(), self.guarded)
        return self._with_access_key(value) if self._access_key else value

    def filled(self) -> str:
        """For a file with both languages, where a translation may stand already."""
        is_kept = self.text.translation in (None, self.text.existing)
        return self.text.existing or "" if is_kept else self.value()

    def _with_access_key(self, label: str) -> str:
        """At the same letter, or else at the first."""
        sign, letter = self._access_key[0], self._access_key[1]
        label = re.sub(r"&(?!\w+;)", "&&", label) if sign == "&" else label
        taken = {at for span in marked_spans(label) for at in range(span.start, span.end)}
        taken |= {
            at for own in self._dialect.placeholder.finditer(label) for at in range(*own.span())
        }
        free = [at for at, each in enumerate(label) if each.isalnum() and at not in taken]
        same = [at for at in free if label[at] == letter] or [
            at for at in free if label[at].lower() == letter.lower()
        ]
        if not same and not (free and label[free[0]].islower() | label[free[0]].isupper()):
            return f"{label}({sign}{letter.upper()})"  # as is usual in scripts without capitals
        at = (same or free)[0]
        return label[:at] + sign + label[at:]


def count_among(placeholders: Sequence[str]) -> str | None:
    """The one that shows a plural's number."""
    own = [each for each in placeholders if each.strip("%{}$")]
    return next(filter(_COUNT.fullmatch, own), own[0] if len(own) == 1 else None)


def has_count(text: str, dialect: Dialect) -> bool:
    return count_among(dialect.placeholder.findall(text)) is not None


def with_whole_characters(text: str) -> str:
    """Escapes give an emoji as the two halves that UTF-16 has for it."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
