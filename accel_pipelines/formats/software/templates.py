"""Tells a catalog whose translations only copy its sources from one in another language."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from accel_pipelines.formats.base.locales import declared_tag, in_full
from accel_pipelines.languages.codes import same_variety

_PHRASE = re.compile(
    r"[^\W\d] [^\W\d]|[^\W\d\0-\u2e7f]{4}"
)  # or as long in a script without spaces


class EntryTexts(NamedTuple):
    """An entry's texts, with all their plural forms."""

    sources: Sequence[str]
    translations: Sequence[str]


def is_template(
    wordings: Iterable[EntryTexts], declared: str | None, source: str | None, target: str
) -> bool:
    """`declared` and `source` are the languages that the file names, and `source` is English
    by default.

    Entries count by their lengths, because short ones, such as `OK`, are alike in many languages.
    """
    language = declared_tag(declared)
    if language and same_variety(language, target):
        return False
    is_other = bool(language and in_full(language) != in_full(declared_tag(source) or "en"))
    plain = str.strip if is_other else _letters
    copied = different = empty = 0
    are_all_copies, has_phrase = True, False
    for sources, translations in wordings:
        known, size = {plain(each) for each in sources}, len(sources[0])
        copies = [plain(each) in known for each in translations if each]
        are_all_copies &= all(copies)
        if any(copies):
            copied += size
            has_phrase = has_phrase or bool(_PHRASE.search(sources[0]))
        elif copies:
            different += size
        else:
            empty += size
    if language and not is_other:
        return copied > different
    return are_all_copies and copied > empty and (has_phrase or not is_other)


def _letters(text: str) -> str:
    """A catalog in the source language often has finer quotation marks, or makes them bold."""
    return re.sub(r"\x1b\[\d*m|[\W_]", "", text).casefold()
