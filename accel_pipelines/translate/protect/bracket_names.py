"""Tells a placeholder in square brackets, as in `Hello [name]`, from prose, as in `[optional]`."""

import re
from collections.abc import Iterator
from enum import Enum, auto

_BRACKETED = re.compile(r"(?<![\w\]!\\])\[([A-Za-z_][\w.:-]{0,60})(?<![.:-])\](?![(\[])")
_IDENTIFIER = re.compile(r"_|[a-z][A-Z\d]|\w\w[.:]\w\w")
# What programs usually fill in, alone or at the end of a compound such as `username`.
_VALUE = re.compile(
    r"(?:[a-z-]*(?:name|count|number|amount|date|time|title|url|email|link|address|price|total)"
    r"|n|x|num|id|user|value|code|version|city|country|company|product|item|player|sender|author"
    r"|recipient|customer|site|year|month|day|days|hours|minutes|seconds|size|phone|token)"
)
_PROSE = re.compile(
    r"[a-z-]{2,}(?:ed|ing|al|able|ible|ive|ous|ly)|default|empty|none|new|more|edit|beta|sic|off|on"
    r"|unknown|hidden|draft|error|warning|note|yes|no|ok|other|auto|private|public|close|delete"
    r"|show|hide|help|obsolete|options?|enter|esc|tab|space|cancel|save|update|validate|discount"
)
_USAGE = re.compile(r"(?i)^usage:|(?<![\w-])--?[a-z]|\]\.\.\.")  # of a command


class BracketKind(Enum):
    PLACEHOLDER = auto()
    UNCLEAR = auto()


def bracket_names(text: str) -> Iterator[tuple[re.Match[str], BracketKind]]:
    """Without those that are surely prose."""
    if "[" not in text or _USAGE.search(text):
        return
    is_label = bool(_BRACKETED.fullmatch(text.strip()))
    tags = set(re.findall(r"\[/\w+\]", text))
    for found in _BRACKETED.finditer(text):
        name = found[1].lower()
        if _IDENTIFIER.search(found[1]):
            yield found, BracketKind.PLACEHOLDER
        elif not (is_label or _PROSE.fullmatch(name) or f"[/{found[1]}]" in tags):
            yield found, BracketKind.PLACEHOLDER if _VALUE.fullmatch(name) else BracketKind.UNCLEAR
