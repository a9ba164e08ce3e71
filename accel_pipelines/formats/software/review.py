"""The state of the entries in a file with both languages: marked for review, or only copies."""

import json
import re
from collections.abc import Iterable, Sequence
from enum import Enum, auto
from typing import NamedTuple

from accel_pipelines.formats.base.inline import Text
from accel_pipelines.formats.base.locales import declared_tag, in_full
from accel_pipelines.languages.codes import same_variety

MACHINE_NOTE = "Machine translation"  # a line of the translators' comment
_PHRASE = re.compile(
    r"[^\W\d] [^\W\d]|[^\W\d\0-\u2e7f]{4}"
)  # or as long in a script without spaces


class Status(Enum):
    EMPTY = auto()
    MACHINE = auto()
    DRAFT = auto()  # marked for review, and not by us
    APPROVED = auto()

    @classmethod
    def of(cls, is_marked: bool, is_ours: bool) -> "Status":
        """A person who approves an entry may leave our note in it."""
        return cls.APPROVED if not is_marked else cls.MACHINE if is_ours else cls.DRAFT


class ReviewState:
    def __init__(self, texts: Sequence[Text], status: Status, in_template: bool) -> None:
        """`texts` are an entry's plural forms or segments, and `status` is what the file says."""
        self._texts, self._status, self._in_template = texts, status, in_template
        for text in texts:
            text.is_approved = status is Status.APPROVED
        if texts and status is Status.DRAFT and all(text.existing for text in texts):
            texts[0].is_draft = True

    def outcome(self) -> Status | None:
        """Once the texts are translated. None leaves the entry as it is."""
        if not (new := [text for text in self._texts if text.is_new]):
            # Beyond a limit, a template's copy would pass for a translation.
            return Status.EMPTY if self._in_template else None
        if not all(text.is_by_person for text in new):
            return Status.MACHINE
        keeps_some = any(text.existing and not text.is_new for text in self._texts)
        return self._status if keeps_some else Status.APPROVED


def notes_on_guess(
    context: str | None, sources: Sequence[str | None], translations: Sequence[str]
) -> list[str]:
    """Lines of a comment, which keep what a tool carried over from another source."""
    parts = {"context": [context], "source": sources, "translation": translations}
    return [
        f"Old {name}: {json.dumps(text, ensure_ascii=False)}"
        for name, texts in parts.items()
        for text in texts
        if text and any(translations)
    ]


class EntryTexts(NamedTuple):
    """An entry's texts, with all their plural forms."""

    sources: Sequence[str]
    translations: Sequence[str]


def is_template(
    wordings: Iterable[EntryTexts], declared: str | None, source: str | None, target: str
) -> bool:
    """Whether its translations only copy its sources, and are not in another language.

    `declared` and `source` are the languages that the file names, and `source` is English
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
