"""Another tool's inline codes, which match a document's tags by their places in the text."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from accel_pipelines.jobs.text.tags import COUNT, PAIR, TAG, WORD, tag_of


class InlineCodes(NamedTuple):
    """A unit's texts with tags such as `<g1>` for its codes."""

    source: str
    translation: str
    markup: Mapping[str, Sequence[str]]  # by each tag's name, what opens it and what closes it

    def translation_for(self, text: str) -> str:
        """With the tags of a text that has the source's shape."""
        names = dict(zip(_names(self.source), _names(text), strict=True))

        def renamed(tag: re.Match[str]) -> str:
            return tag_of(names[tag["name"]], bool(tag["closes"])) if tag["name"] in names else ""

        return TAG.sub(renamed, self.translation)


def shape_of(text: str) -> str:
    """With tags that tell only their order, and whether they are a pair or a plural's number."""
    numbers = {name: at for at, name in enumerate(_names(text), 1)}

    def plain(tag: re.Match[str]) -> str:
        name = f"{PAIR if tag['kind'] == PAIR else WORD}{numbers[tag['name']]}"
        return tag[0] if tag["kind"] == COUNT else tag_of(name, bool(tag["closes"]))

    return TAG.sub(plain, text)


def _names(text: str) -> list[str]:
    return list(dict.fromkeys(tag["name"] for tag in TAG.finditer(text)))
