"""The mark for review that an entry's texts share, in a file with both languages."""

import json
from collections.abc import Sequence
from enum import Enum, auto

from accel_pipelines.formats.base.inline import Text

MACHINE_NOTE = "Machine translation"  # a line of the translators' comment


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
