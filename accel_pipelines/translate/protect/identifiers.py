"""Finds names that no markup sets off, such as `max_length`, `--help`, `src/app.py` or `:dog:`."""

import re
from collections.abc import Iterator

import regex

from accel_pipelines.translate.protect.spans import Role, Span

_SUFFIX = (
    "[cm]?js|[jt]sx|bat|cfg|conf|cpp|css|csv|env|exe|gif|html?|ini|ipynb|java|jpe?g|jsonl?|lock|log"
    "|mdx?|pdf|php|png|py|rb|rs|rst|scss|sh|sql|svg|toml|ts|txt|vue|xml|ya?ml|zip"
)
_RUN = regex.compile(r"[\p{Latin}\p{M}\d_@~./-]++")  # Each is looked at once.
_MAY_HAVE_ONE = re.compile(
    r"[-_/.A-Z](?:(?<=[_/])|(?<=--)|(?<=\.)[a-z]|(?<=[a-z][A-Z])|(?<=\w\w\.)[A-Z])"
)
_IDENTIFIER = regex.compile(
    r"[\w./-]*[A-Za-z\d]_[A-Za-z\d][\w./-]*"  # max_length
    r"|--[a-z][a-z\d]++(?:-[a-z\d]++)*+"  # --dry-run
    r"|(?:\w\w++\.)*[a-z]{2,}+(?:[A-Z][a-z\d]*+)++(?:\.\w\w++)*+"  # useChat
    r"|[a-z]\w++(?:\.[A-Za-z]\w++){2,}+"  # os.path.join
    rf"|[\w@~./-]*\w\.(?:{_SUFFIX})"  # src/app.py
    r"|(?:~|\.\.?)/[\w./-]++|/[a-z][\w.-]++/[\w./-]*+",  # ./run and /usr/bin
    regex.ASCII,
)
# Within a sentence, the model needs to see such a name. German's "LehrerInnen" is none.
_NAME = regex.compile(
    r"[A-Za-z\d.]*?(?:[a-z][A-Z](?!n(?:nen)?$)|[A-Z\d][A-Z][a-z]{2})[A-Za-z\d.]*+"
)
_VERSIONED = regex.compile(r"[a-z]++(?:[-/][a-z]++)*+-?(?<=[a-z]-?)\d[a-z\d]*+(?:[-.][a-z\d]++)++")
_BETWEEN_ITEMS = regex.compile(r"\s*+[,|]\s*+|\s++/\s++")
_SHORTEST_LIST, _LONGEST = 3, 200  # in items, and in characters of one


def identifiers(text: str, start: int, end: int) -> Iterator[Span]:
    """A list that is mostly of them is one, with the items that look like words."""
    if not _MAY_HAVE_ONE.search(text, start, end):
        return
    for items in _lists(text, start, end):
        own = [item for item in items if _is_identifier(text[slice(*item)])]
        if len(items) >= _SHORTEST_LIST and 2 * len(own) > len(items):
            # Its first word may end a phrase, and its last may begin one.
            first = items[0] if not text[start : items[0][0]].strip() else own[0]
            last = items[-1] if text[items[-1][1] : end].strip() in ("", ".") else own[-1]
            own = [(first[0], last[1])]
        yield from (Span(a, b, Role.WORD, text[a:b]) for a, b in own)


def is_name(word: str) -> bool:
    """Whether its spelling shows that no language has it, as with `LangChain` or `gpt-4o-mini`."""
    return len(word) <= _LONGEST and bool(_NAME.fullmatch(word) or _VERSIONED.fullmatch(word))


def _is_identifier(word: str) -> bool:
    return len(word) <= _LONGEST and bool(_IDENTIFIER.fullmatch(word))


def _lists(text: str, start: int, end: int) -> Iterator[list[tuple[int, int]]]:
    """Each word is in one, perhaps alone."""
    items: list[tuple[int, int]] = []
    for run in _RUN.finditer(text, start, end):
        if not (word := run[0].rstrip(".-")).strip("/"):
            continue
        if items and not _BETWEEN_ITEMS.fullmatch(text, items[-1][1], run.start()):
            yield items
            items = []
        items.append((run.start(), run.start() + len(word)))
    yield items


_EMOJI = r"(?:[a-z][a-z\d_+-]{0,60}+|[+-]1|\d{1,4}+[a-z][a-z\d_]{0,60}+|100|1234)"
# A run may be written without spaces, and a time such as 10:100:5 is none.
_SHORT_CODES = regex.compile(rf"(?<![:\d]):{_EMOJI}(?:::?{_EMOJI}){{0,30}}:(?![\w:])")


def short_codes(text: str, start: int, end: int) -> Iterator[Span]:
    for match in _SHORT_CODES.finditer(text, start, end):
        yield Span(match.start(), match.end(), Role.ORNAMENT, match[0])
