"""An ICU message within an XLIFF unit, as Angular and Symfony write it. Each case is a text."""

from collections.abc import Callable, Sequence

from accel_pipelines.jobs.formats.documents.draft import Draft
from accel_pipelines.jobs.formats.documents.inline import Text
from accel_pipelines.jobs.formats.documents.tree import Node, escaped
from accel_pipelines.jobs.formats.software.icu import Message
from accel_pipelines.jobs.formats.software.icu_syntax import CHOICE
from accel_pipelines.jobs.formats.software.strings import Key
from accel_pipelines.jobs.formats.software.xliff_inline import pieces_of
from accel_pipelines.jobs.text.edited_tags import with_source_tags


def cases_of(
    draft: Draft, key: Key, source: Node, target: Node | None
) -> tuple[Sequence[Text], Callable[[], str]] | None:
    """With their writer. None if the unit is one text, as it also is where a person has given the
    target other cases than a job would."""
    if not CHOICE.search(source.text):
        return None
    try:
        own = Message(draft, pieces_of(draft, source.children), key, False, escaped)
        there = target and Message(draft, pieces_of(draft, target.children), key, True, escaped)
    except SyntaxError:
        return None
    if draft.reading.is_output:
        return (there.texts, there.write) if there and there.texts else None
    if there:
        written = {text.key: text.as_read_back for text in there.texts}
        if written.keys() != {text.key for text in own.texts}:
            return None
        for text in own.texts:
            text.existing = with_source_tags(written[text.key], text.code_digests)[1]
    return (own.texts, own.write) if own.texts else None
