"""Shows the model a placeholder for each protected span, and puts the spans back."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import regex

from accel_pipelines.languages.scripts import IN_WORD
from accel_pipelines.translate.protect.escapes import PlainText
from accel_pipelines.translate.protect.spans import TAGS, WORDS, Role, Span

_IN_WORD = regex.compile(IN_WORD, regex.V1)
# Models glue a placeholder to these. A quote belongs to the word beyond it, if it touches that.
_EITHER_SIDE = rf"""["\u201c-\u201e«»]{IN_WORD}|[&=+\u2013\u2014] """
_SPACE_AFTER = regex.compile(rf"""[,;:.!?)\]%]|["\u201c\u201d][,.!?]|{_EITHER_SIDE}""", regex.V1)
_SPACE_BEFORE = regex.compile(rf"[(\[¿¡](?!\p{{L}}{{1,2}}\))|{_EITHER_SIDE}", regex.V1)
_OVERRIDE = "{\\"  # In subtitles, it sets a style until the next.


@dataclass(frozen=True)
class PlaceholderStyle:
    template: str
    pattern: regex.Pattern  # as the model may write it

    def placeholder(self, index: int) -> str:
        return self.template.format(index + 1)


# Best first. `spans.py` protects a text's own likenesses of these.
STYLES = (
    PlaceholderStyle("[{}]", regex.compile(r"\[ ?(\d{1,4}) ?\]")),
    PlaceholderStyle("X{}X", regex.compile(r"(?i)X ?(\d{1,4}) ?X")),
    PlaceholderStyle("ZQ{}", regex.compile(r"(?i)ZQ ?(\d{1,4})")),
)


@dataclass(frozen=True)
class _Hole:
    """Spans with no words between them, which one placeholder serves."""

    output: str
    roles: tuple[Role, ...]
    before: str  # the source's text on either side, as far as the next hole
    after: str

    def set_between(self, left: str, right: str) -> tuple[str, str]:
        """The translation's text on either side, with the source's spacing."""
        inner = self.roles[0] is Role.CLOSING, self.roles[-1] is Role.OPENING
        before, is_word = self.before[::-1], self.roles[0] in (*WORDS, Role.OPENING)
        space_before = _spacing(before, left[::-1], inner[0], _SPACE_AFTER, is_word)[::-1]
        is_word = self.roles[-1] in (*WORDS, Role.CLOSING)
        space_after = _spacing(self.after, right, inner[1], _SPACE_BEFORE, is_word)
        return left.rstrip() + space_before, space_after + right.lstrip()


def _spacing(
    source: str, output: str, inside_tag: bool, apart: regex.Pattern, is_word: bool
) -> str:
    """Both texts lead away from the hole. `apart` matches the signs that no word touches."""
    own, written = (text[: len(text) - len(text.lstrip())] for text in (source, output))
    neighbour, own_neighbour = output.lstrip()[:1], source.lstrip()[:1]
    if inside_tag or (not own and neighbour == own_neighbour):
        return own
    if apart.match(output.lstrip()) and (own or is_word):
        return own or " "
    if own and neighbour in (".", ",") and neighbour != own_neighbour:
        return ""  # The words that the space led to have moved.
    if own:
        return own if written or _IN_WORD.match(neighbour) else ""
    if _IN_WORD.match(source):
        return ""
    return written or (" " if _IN_WORD.match(neighbour) else "")


class Masked:
    """A sentence as stretches of text, with a hole between each two."""

    holes: Sequence[_Hole] = ()

    def __init__(self, plain: PlainText, start: int, end: int, spans: Sequence[Span]) -> None:
        text, self._escaped = plain.text, plain.escaped
        self.stretches = [text[start:end]]
        if not spans:
            return
        groups: list[list[Span]] = []
        for span in spans:
            if groups and not text[groups[-1][-1].end : span.start].strip():
                groups[-1].append(span)
            else:
                groups.append([span])
        edges = [start, *(at for group in groups for at in (group[0].start, group[-1].end)), end]
        self.stretches = [text[a:b] for a, b in zip(edges[::2], edges[1::2], strict=True)]
        self.holes = [
            _Hole(_output(plain, group), tuple(span.role for span in group), *around)
            for group, around in zip(groups, pairwise(self.stretches), strict=True)
        ]

    def prompt(self, stretches: Sequence[str], style: PlaceholderStyle) -> str:
        """`stretches` are the sentence's own, as the model should read them."""
        return _with_placeholders(stretches, range(len(self.holes)), style)

    def hidden_in(self, translation: str, style: PlaceholderStyle) -> str | None:
        """A translation with the holes' placeholders, unless it lacks what one stands for."""
        places, free = dict[tuple[int, int], int](), translation
        # A short one may be part of a longer one. Equal ones keep their order.
        for index, hole in sorted(enumerate(self.holes), key=lambda each: -len(each[1].output)):
            if (start := free.find(hole.output)) < 0:
                return None
            end = start + len(hole.output)
            places[start, end] = index
            free = free[:start] + "\0" * len(hole.output) + free[end:]
        edges = [0, *(at for place in sorted(places) for at in place), len(translation)]
        stretches = [translation[a:b] for a, b in zip(edges[::2], edges[1::2], strict=True)]
        return _with_placeholders(stretches, [places[each] for each in sorted(places)], style)

    def restored(self, output: str, style: PlaceholderStyle) -> str | None:
        """None if the model lost, repeated, invented or disordered a placeholder."""
        if not self.holes:
            return self._escaped(output)
        parts = style.pattern.split(output)
        stretches, order = parts[::2], [int(number) - 1 for number in parts[1::2]]
        if sorted(order) != list(range(len(self.holes))) or not self._is_sound(order, stretches):
            return None
        for place, index in enumerate(order):
            around = self.holes[index].set_between(stretches[place], stretches[place + 1])
            stretches[place : place + 2] = around
            if place and not stretches[place]:  # The source had words between the two.
                stretches[place] = " "
        return self.joined(stretches, order).strip()

    def joined(self, stretches: Sequence[str], order: Sequence[int]) -> str:
        outputs = [self.holes[index].output for index in order]
        return "".join(map(str.__add__, map(self._escaped, stretches), [*outputs, ""]))

    def _is_sound(self, order: Sequence[int], stretches: Sequence[str]) -> bool:
        tags = [
            i
            for i in order
            if {*TAGS} & {*self.holes[i].roles} or _OVERRIDE in self.holes[i].output
        ]
        positionals = [index for index in order if Role.POSITIONAL in self.holes[index].roles]
        if tags != sorted(tags) or positionals != sorted(positionals):
            return False
        # A pair of tags must still have its text.
        return not any(
            self.holes[left].roles[-1] is Role.OPENING
            and self.holes[right].roles[0] is Role.CLOSING
            and not between.strip()
            for (left, right), between in zip(pairwise(order), stretches[1:], strict=False)
        )


def _with_placeholders(
    stretches: Sequence[str], order: Sequence[int], style: PlaceholderStyle
) -> str:
    text = stretches[0]
    for index, stretch in zip(order, stretches[1:], strict=True):
        before, after = (" " * bool(_IN_WORD.match(each)) for each in (text[-1:], stretch))
        text += before + style.placeholder(index) + after + stretch
    return text


def _output(plain: PlainText, group: Sequence[Span]) -> str:
    between = [plain.as_written(left.end, right.start) for left, right in pairwise(group)]
    return "".join(map(str.__add__, map(plain.output_of, group), [*between, ""]))
