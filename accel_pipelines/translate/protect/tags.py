"""The tags that stand for a document's inline markup, as in `Click <g1>here</g1> or <x2/>`.

A parser's findings reach the rest of a job only in this form, so every format shares one way
through the model, the memory and the review sheet.
"""

import re
from collections.abc import Callable, Collection
from enum import Enum, auto

from accel_pipelines.translate.protect.spans import Role, Span


class Syntax(Enum):
    """How a text's spans are found."""

    GUESSED = auto()  # by their looks
    STRING = auto()  # the same, and it has tags: a sheet's cell may hold any markup
    MESSAGE = auto()  # the same, and a program may parse it or lay it out by its lines
    PROSE = auto()  # it has tags, and all else is text


PAIR, WORD, POSITIONAL, MARK, BREAK = "g", "x", "p", "m", "br"
COUNT = "n"  # A plural's number. In place of an index, its tag has a number of that plural form.
KINDS = PAIR, WORD, POSITIONAL, MARK, BREAK, COUNT
_IN_ORDER = re.compile(r"%(?!\d+\$|\()|<p\d|\{\}")  # placeholders that a count must not pass
_ROLES = {
    POSITIONAL: Role.POSITIONAL,
    COUNT: Role.POSITIONAL,
    MARK: Role.ORNAMENT,
    BREAK: Role.BREAK,
}
# As an output is read back, each tag also says what it stands for.
TAG = re.compile(
    r"<(?P<closes>/)?(?P<name>(?P<kind>[gxpmn]|br)(?P<number>[0-9]{1,9}))"
    r"(?: (?P<markup>[0-9a-f]+))?/?>"
)


def tag_of(name: str, closes: bool = False, markup: str = "") -> str:
    end = "" if name.startswith(PAIR) else "/"
    return f"</{name}>" if closes else f"<{name} {markup}{end}>" if markup else f"<{name}{end}>"


def without_tags(text: str) -> str:
    return TAG.sub("", text)


def span_of(tag: re.Match[str], offset: int = 0) -> Span:
    role = _ROLES.get(tag["kind"], Role.WORD)
    if tag["kind"] == PAIR:
        role = Role.CLOSING if tag["closes"] else Role.OPENING
    return Span(offset + tag.start(), offset + tag.end(), role, tag[0])


def as_text(text: str) -> str:
    """What only looks like a tag gets a space, by which it is none."""
    return TAG.sub(lambda tag: "< " + tag[0][1:], text) if "<" in text else text


def repaired(translation: str, source: str, may_lack: Collection[str] = ()) -> str:
    """With each of the source's tags once, nested as there, and its marks in their order.

    Only the kinds in `may_lack` may be left out. A person may also nest those in another way.
    """
    parents, found = _parents(source), list(TAG.finditer(translation))
    closed = {tag["name"] for tag in found if tag["closes"]}
    parts: list[str] = []
    opened: list[str] = []
    seen: dict[str, int] = {}  # each at its place among the parts
    place = 0
    for tag in found:
        parts.append(translation[place : tag.start()])
        name, place = tag["name"], tag.end()
        if tag["closes"]:
            while name in opened:
                parts.append(tag_of(opened.pop(), closes=True))
            continue
        is_pair = tag["kind"] == PAIR
        if name in seen or (is_pair and name not in closed):
            continue
        if name not in parents and not (tag["markup"] and tag["kind"] in may_lack):
            parts.append("" if tag["markup"] else as_text(tag[0]))
        elif not is_pair or PAIR in may_lack or parents[name] == next(reversed(opened), None):
            seen[name] = len(parts)
            parts.append(tag[0])
            opened += [name] if is_pair else []
    parts += [translation[place:], *(tag_of(name, closes=True) for name in reversed(opened))]
    for name in parents:
        if name not in seen and name.rstrip("0123456789") not in (PAIR, *may_lack):
            seen[name] = len(parts)
            parts.append(tag_of(name))
    marks = [name for name in parents if name.startswith(MARK) and name in seen]
    for name, at in zip(marks, sorted(seen[name] for name in marks), strict=True):
        parts[at] = tag_of(name)
    return "".join(parts)


def names_in(text: str, but: Collection[str] = ()) -> list[str]:
    return sorted(tag["name"] for tag in TAG.finditer(text) if tag["kind"] not in but)


def _parents(text: str) -> dict[str, str | None]:
    parents: dict[str, str | None] = {}
    opened: list[str] = []
    for tag in TAG.finditer(text):
        if tag["closes"]:
            opened.pop()
        else:
            parents[tag["name"]] = next(reversed(opened), None)
            opened += [tag["name"]] if tag["kind"] == PAIR else []
    return parents


def with_count_shown(text: str) -> tuple[str, Callable[[str], str | None]] | None:
    """A model chooses a plural form only by a number that it sees.

    Gives the text with its numbers, and the way back, which fails if one did not return.
    """
    if not (tags := [each for each in TAG.finditer(text) if each["kind"] == COUNT]):
        return None
    shown = TAG.sub(lambda tag: tag["number"] if tag["kind"] == COUNT else tag[0], text)

    def back(translation: str) -> str | None:
        for tag in tags:
            digits = "[.,' \xa0\u202f]?".join(tag["number"])
            number = re.compile(
                rf"(?<![0-9])(?<![0-9][.,])(?<!<[/a-z])(?<!</g|<br){digits}(?![.,]?[0-9])"
            )
            start, end = _form_in(translation, text.count("|", 0, tag.start()), len(tags))
            found = list(number.finditer(translation, start, end))
            earlier = len(_IN_ORDER.findall(text, 0, tag.start()))
            if (
                len(found) != 1
                or len(_IN_ORDER.findall(translation, 0, found[0].start())) != earlier
            ):
                return None
            translation = translation[: found[0].start()] + tag[0] + translation[found[0].end() :]
        return translation

    return (shown, back) if back(shown) == text else None


def _form_in(text: str, index: int, counts: int) -> tuple[int, int]:
    """Several counts are those of forms between bars, and ranges there have numbers too."""
    forms = text.split("|")
    if counts == 1 or index >= len(forms):
        return 0, len(text)
    start = sum(len(each) + 1 for each in forms[:index])
    return start, start + len(forms[index])
