"""Another tool's inline codes, which match a document's tags by their places in the text."""

from collections.abc import Sequence
from typing import NamedTuple

from accel_pipelines.translate.protect.tags import COUNT, TAG, WORD, tag_of


class InlineCodes(NamedTuple):
    """A unit's texts with tags such as `<g1>` for its codes."""

    source: str
    translation: str
    markup: Sequence[str]  # that each tag stands for: the source's, and then the translation's

    def translation_for(self, text: str) -> str:
        """With the tags of a text that has the source's shape."""
        tags = dict(zip(_tags(self.source), _tags(text), strict=True))
        return TAG.sub(lambda tag: tags.get(tag[0], ""), self.translation)


def shape_of(text: str) -> str:
    """With all tags alike but for a plural's number: one tool's pair is another's two codes."""
    return TAG.sub(lambda tag: tag[0] if tag["kind"] == COUNT else tag_of(f"{WORD}0"), text)


def _tags(text: str) -> list[str]:
    return [tag[0] for tag in TAG.finditer(text)]
