"""A program's string as the texts to translate: one, or one for each case of an ICU message."""

from collections.abc import Callable, Sequence
from functools import partial

from accel_pipelines.formats.base.inline import Escape, Piece, Text, plain_text
from accel_pipelines.formats.base.source_document import SourceDocument
from accel_pipelines.formats.software.messages.counts import Count
from accel_pipelines.formats.software.messages.icu import Cases
from accel_pipelines.formats.software.messages.icu_syntax import CHOICE
from accel_pipelines.formats.software.messages.string_syntax import StringSyntax
from accel_pipelines.formats.software.messages.strings import Key, String
from accel_pipelines.translate.checks.registry import PLURAL_FORMS
from accel_pipelines.translate.protect.edited_tags import with_source_tags

_Content = str | Sequence[Piece]


class Message:
    def __init__(
        self,
        source: _Content,
        dialect: StringSyntax,
        document: SourceDocument,
        key: Key,
        place: int,
        count: Count | None = None,
        target: _Content | None = None,
        existing: str | None = None,
    ) -> None:
        """Adds its texts to the document. A file with both languages has a `target`, which may
        be empty. `existing` is that as it is written, if it has markup."""
        if isinstance(target, str) and existing is None:
            existing = target
        self.existing = existing = existing or None
        self._document, self._dialect, self._key = document, dialect, key
        shown = target if document.options.is_output and target is not None else source
        self.texts: Sequence[Text]
        self._write: Callable[[Escape], str]
        if cases := self._cases(source, target, place):
            self.texts, self._write, self._has_new_cases = cases.texts, cases.write, cases.are_new
        else:
            string = String(shown, dialect, document, key, count, existing)
            self.texts, self._write = [string.text], string.value
            self._has_new_cases = string.has_new_forms
            if not existing and CHOICE.search(plain_text(_pieces(source))):
                string.text.faults.append(PLURAL_FORMS)
        for text in self.texts:
            document.add(text, place)

    def _cases(self, source: _Content, target: _Content | None, place: int) -> Cases | None:
        """None for one text, which it also is where a person has given the target other cases
        than a job would."""
        document, dialect = self._document, self._dialect
        has_choice = bool(CHOICE.search(plain_text(_pieces(source))))
        if not (has_choice or dialect.is_icu):
            return None
        read = partial(Cases, document, dialect, self._key)
        try:
            own = read(_pieces(source), document.options.is_output and target is None)
            there = read(_pieces(target), True) if target else None
        except SyntaxError as error:
            if has_choice and dialect.refuses_bad_icu and not document.options.is_output:
                raise document.error(place, f"has an ICU message in which {error}") from None
            return None
        if target is None:
            return own
        if document.options.is_output:
            return there if there and there.texts else None
        if there:
            written = {text.key: text.as_read_back for text in there.texts}
            if written.keys() != {text.key for text in own.texts}:
                return None
            for text in own.texts:
                text.existing = with_source_tags(written[text.key], text.code_digests)[1]
        return own if own.texts else None

    def value(self, escape: Escape = str) -> str | None:
        """The translation. None if the source's own bytes can stay."""
        is_changed = self._has_new_cases or any(text.is_changed for text in self.texts)
        return self._write(escape) if is_changed else None

    def filled(self, escape: Escape = str) -> str:
        """For a file with both languages, where a translation may stand already."""
        is_kept = all(text.translation in (None, text.existing) for text in self.texts)
        return self.existing or "" if is_kept else self._write(escape)


def _pieces(content: _Content) -> Sequence[Piece]:
    return [content] if isinstance(content, str) else content
