"""Translates one sentence: its spans hidden from the model and put back, and its output checked."""

from collections.abc import Sequence
from functools import lru_cache, partial
from typing import NamedTuple

import regex

from accel_pipelines.languages import scripts
from accel_pipelines.translate.checks.faults import flag_reasons
from accel_pipelines.translate.checks.quality_estimation import estimate_quality
from accel_pipelines.translate.checks.registry import (
    CHANGED_NUMBER,
    CHANGED_SYMBOL,
    COPY,
    EMPTY,
    EXPLANATION,
    LAST_RESORT,
    LOOP,
    UNKNOWN_TOKEN,
)
from accel_pipelines.translate.checks.replies import read_reply
from accel_pipelines.translate.glossary import may_inflect, uses_all
from accel_pipelines.translate.interfaces import TextOptions
from accel_pipelines.translate.model import Example, Output, Query, TranslationModel
from accel_pipelines.translate.placement.placeholders import STYLES, Masked, PlaceholderStyle
from accel_pipelines.translate.placement.tag_placement import BareSentence, placeable
from accel_pipelines.translate.protect.escapes import PlainText
from accel_pipelines.translate.protect.spans import Role, Span
from accel_pipelines.translate.protect.tags import TAG, Syntax, as_text
from accel_pipelines.translate.segment.layout import Reader
from accel_pipelines.translate.segment.sentences import Layout, Range
from accel_pipelines.translate.tasks import (
    TranslationTask,
    ask_score,
    ask_translation,
    together,
)
from accel_pipelines.translate.units import Flag, QualityEstimate, Translation

_LONGEST_SENTENCE = 160  # In tokens. Models that learnt from sentences drop parts of longer ones.
_CHARACTERS_PER_TOKEN, _LONGEST_BY_WORDS = 20, 2
_MOST_WORDS = 30_000  # whose tokens are remembered
_HELPED_BY_ANOTHER_STYLE = frozenset([COPY, EMPTY, LOOP])
_NOT_HELPED_BY_INSISTING = frozenset([CHANGED_NUMBER, CHANGED_SYMBOL, UNKNOWN_TOKEN])
_BREAKS = regex.compile(f"[{scripts.LINE_BREAKS}]+")
_WORDS = regex.compile(r"[\p{L}\p{N}].*[\p{L}\p{N}\p{M}]|\p{L}")


class _Try(NamedTuple):
    text: str
    reasons: list[str]
    asked: tuple[Query, str] | None = None  # with the translation as the model wrote it


Part = tuple[Range, Translation]


class SentenceTranslator:
    def __init__(
        self, model: TranslationModel, pair: str, reader: Reader, options: TextOptions
    ) -> None:
        """`pair` names the model in requests."""
        self._model, self._pair, self._reader, self._assesses = (
            model,
            pair,
            reader,
            options.assesses,
        )
        self._glossary, self._alphabet = reader.glossary, reader.alphabet
        self._tokens_in = lru_cache(_MOST_WORDS)(model.count_tokens)
        self._styles = [each for each in STYLES if self._alphabet.has(each.placeholder(1234567889))]
        self._longest = min(model.longest, _LONGEST_SENTENCE) if options.split else model.longest

    def fits(self, layout: Layout, start: int, end: int) -> bool:
        spans, text = layout.spans_in(start, end), layout.text[start:end]
        if not spans and text.isascii() and self._alphabet.has(text) and self._surely_fits(text):
            return True
        masked = Masked(layout.plain, start, end, spans)
        if sum(map(len, masked.stretches)) > self._longest * _CHARACTERS_PER_TOKEN:
            return False
        stretches = self._as_read(masked.stretches)
        prompts = {masked.prompt(stretches, style) for style in self._styles or STYLES}
        unsure = (each for each in prompts if len(each) >= self._longest or not each.isascii())
        return all(self._model.count_tokens(prompt) <= self._longest for prompt in unsure)

    def _surely_fits(self, text: str) -> bool:
        """ASCII takes a token for each character at most, and one for the leading space. A word
        takes fewer, and most words have come before."""
        if (surplus := len(text) - self._longest) < 0:
            return True
        if len(text) < _LONGEST_BY_WORDS * self._longest and not scripts.has_shouting(text):
            for word in text.split():
                if (surplus := surplus - len(word) + self._tokens_in(word)) < 0:
                    return True
        return False

    def _as_read(self, stretches: Sequence[str]) -> list[str]:
        """Models know little of text in capitals."""
        if scripts.in_capitals("".join(stretches)):
            lower = [scripts.lowered(stretch, self._model.source) for stretch in stretches]
            first = partial(scripts.raised, language=self._model.source)
            stretches = [scripts.LETTER.sub(lambda each: first(each[0]), lower[0], 1), *lower[1:]]
        language, readable = self._model.source, self._alphabet.readable
        return [readable(scripts.without_shouting(stretch, language)) for stretch in stretches]

    def translate(self, layout: Layout, start: int, end: int) -> TranslationTask[Part]:
        """A parser's tags are placed by attention. Guessed ones may be no pairs at all, so they
        first get placeholders, which keep their order."""
        ways, spans = [self._with_placeholders, self._aligned], layout.spans_in(start, end)
        if spans and any(TAG.fullmatch(span.output) for span in placeable(spans)):
            ways.reverse()
        for way in ways:
            if (translation := (yield from way(layout, start, end))) is not None:
                return (start, end), translation
        masked, capitals = self._masked(layout, start, end)
        found = yield from self._around(masked, self._as_read(masked.stretches), capitals)
        return (start, end), (yield from self._judged(layout, start, end, found))

    def example(
        self, layout: Layout, sentence: Range, translation: Layout, answer: Range
    ) -> Example | None:
        """The first query that `translate` makes, and the output that would give the answer."""
        tags = placeable(layout.spans_in(*sentence))
        if self._model.can_align and any(TAG.fullmatch(span.output) for span in tags):
            sides = (layout, *sentence), (translation, *answer)
            read = partial(self._reader.layout, syntax=layout.syntax)
            layout, translation = (read(BareSentence(*side).text) for side in sides)
            sentence, answer = (0, len(layout.text)), (0, len(translation.text))
        masked, capitals = self._masked(layout, *sentence)
        if capitals or (masked.holes and not self._styles) or not self.fits(layout, *sentence):
            return None
        style, written = (self._styles or STYLES)[0], translation.plain.as_written(*answer)
        if (hidden := masked.hidden_in(written, style)) is None:
            return None
        output = self._alphabet.writable(" ".join(self._reader.layout(hidden).text.split()))
        if output is None or TAG.search(output) or masked.restored(output, style) is None:
            return None
        return masked.prompt(self._as_read(masked.stretches), style), output

    def _masked(self, layout: Layout, start: int, end: int) -> tuple[Masked, bool]:
        """With whether it is in capitals."""
        spans = layout.spans_in(start, end)
        if capitals := scripts.in_capitals("".join(layout.stretches(start, end))):
            spans = [self._in_capitals(span) for span in spans]
        return Masked(layout.plain, start, end, spans), capitals

    def _aligned(self, layout: Layout, start: int, end: int) -> TranslationTask[Translation | None]:
        tags = placeable(layout.spans_in(start, end))
        if not tags or not self._model.can_align:
            return None
        bare, source = BareSentence(layout, start, end), layout.plain.as_written(start, end)
        read = partial(self._reader.layout, syntax=layout.syntax)
        own = read(bare.text)
        if (found := (yield from self._with_placeholders(own, 0, len(own.text)))) is None:
            return None
        text: str | None = source
        if found.text != bare.text:
            text = yield from bare.with_tags(found.text, read, self._pair)
        if text is None or not _keeps_guessed_order(tags, read(text)):
            return None
        flags = [flag._replace(source=source, output=text) for flag in found.flags]
        doubt = found.doubt and found.doubt._replace(source=source, output=text)
        return Translation(text, flags, doubt)

    def _with_placeholders(
        self, layout: Layout, start: int, end: int
    ) -> TranslationTask[Translation | None]:
        plain, (masked, capitals) = layout.plain, self._masked(layout, start, end)
        tries = (yield from self._with_terms(layout, start, end, capitals)) if masked.holes else []
        stretches = self._as_read(masked.stretches)

        for style in self._styles if masked.holes else STYLES[:1]:
            if tries and not tries[0].reasons:
                break
            query = Query(masked.prompt(stretches, style))
            if found := (yield from self._try(plain, masked, stretches, style, query, capitals)):
                tries.append(found)
                if _HELPED_BY_ANOTHER_STYLE.isdisjoint(found.reasons):
                    break
        if not tries:
            return None
        best = min(tries, key=lambda each: len(each.reasons)) if tries[1:] else tries[0]
        return (yield from self._judged(layout, start, end, best))

    def _judged(
        self, layout: Layout, start: int, end: int, found: _Try
    ) -> TranslationTask[Translation]:
        (text, reasons, asked), source, doubt = found, layout.plain.as_written(start, end), None
        if (
            asked
            and layout.syntax is not Syntax.GUESSED
            and asked[0].text.strip() == asked[1].strip()
        ):
            text = layout.copied(start, end)  # with the quotes and spaces that the model lacks
        if asked and self._assesses and self._model.can_score:
            signals = yield from ask_score(self._pair, asked[0], _BREAKS.sub(" ", asked[1]))
            doubt = QualityEstimate(
                *estimate_quality(signals, asked[0].text, asked[1]), source, text
            )
        flags = [Flag(reason, source, text) for reason in reasons]
        return Translation(text, flags, doubt)

    def _with_terms(
        self, layout: Layout, start: int, end: int, capitals: bool
    ) -> TranslationTask[list[_Try]]:
        """The model reads the terms and is told their translations. No try, unless it uses them."""
        spans = layout.spans_in(start, end)
        terms = {
            span: (term, span.output)
            for span in spans
            if span.role is Role.TERM
            and may_inflect(term := layout.text[span.start : span.end], span.output)
        }
        if not terms or not self._styles:
            return []
        masked = Masked(layout.plain, start, end, [span for span in spans if span not in terms])
        stretches, style = self._as_read(masked.stretches), self._styles[0]
        query = Query(masked.prompt(stretches, style), tuple(dict.fromkeys(terms.values())))
        if not self._model.takes(query):
            return []
        found = yield from self._try(layout.plain, masked, stretches, style, query, capitals)
        wanted, language = list(terms.values()), self._model.target
        return [found] if found and uses_all(found.text, wanted, language) else []

    def _try(
        self,
        plain: PlainText,
        masked: Masked,
        stretches: Sequence[str],
        style: PlaceholderStyle,
        query: Query,
        capitals: bool,
    ) -> TranslationTask[_Try | None]:
        """None if the placeholders did not come back."""
        output, reasons = yield from self._ask(query)
        written = plain.with_no_break_spaces(self._as_written(output, capitals), stretches)
        if (text := masked.restored(written, style)) is None:
            return None
        source, asked = query.text, (query, output.text)
        if masked.holes:
            source = style.pattern.sub("", source)
            output = output._replace(text=style.pattern.sub("", output.text))
        return _Try(text, [*reasons, *flag_reasons(source, output, self._model.source)], asked)

    def _ask(self, query: Query) -> TranslationTask[tuple[Output, list[str]]]:
        """The translation in the model's reply, and what else the reply was."""
        output = yield from ask_translation(self._pair, query)
        if not self._model.gives_replies:
            return output, []
        first, again = self._read(query.text, output), query._replace(insists=True)
        if not query.terms and self._faults(query.text, *first) and self._model.takes(again):
            second = self._read(query.text, (yield from ask_translation(self._pair, again)))
            return min(first, second, key=lambda each: self._faults(query.text, *each))
        return first

    def _read(self, source: str, output: Output) -> tuple[Output, list[str]]:
        text, reasons = read_reply(source, output.text, (self._model.source, self._model.target))
        is_cut = output.cut and EXPLANATION not in reasons  # The limit cut only the explanation.
        return output._replace(text=text, cut=is_cut), reasons

    def _faults(self, source: str, output: Output, reasons: Sequence[str]) -> int:
        """Of those that other words in the prompt may mend."""
        others = set(flag_reasons(source, output, self._model.source))
        return len(reasons) + len(others - _NOT_HELPED_BY_INSISTING)

    def _around(
        self, masked: Masked, stretches: Sequence[str], capitals: bool
    ) -> TranslationTask[_Try]:
        """The last resort: each stretch alone, with the spans where they were."""
        cores = {
            index: core
            for index, stretch in enumerate(stretches)
            if scripts.LETTER.search(stretch) and (core := _WORDS.search(stretch))
        }
        replies = yield from together([self._ask(Query(core[0])) for core in cores.values()])
        written, reasons = list(masked.stretches), [LAST_RESORT]
        for (index, core), (output, own) in zip(cores.items(), replies, strict=True):
            text = self._as_written(output, capitals).rstrip(".") or core[0]
            written[index] = core.string[: core.start()] + text + core.string[core.end() :]
            reasons += [*own, *flag_reasons(core[0], output, self._model.source)]
        return _Try(masked.joined(written, range(len(masked.holes))), list(dict.fromkeys(reasons)))

    def _as_written(self, output: Output, capitals: bool) -> str:
        text = output.text if output.text.isprintable() else _BREAKS.sub(" ", output.text)
        text = as_text(text.strip())
        return scripts.raised(text, self._model.target) if capitals else text

    def _in_capitals(self, span: Span) -> Span:
        if span.role is not Role.TERM or span.output in self._glossary.terms:
            return span
        return span._replace(output=scripts.raised(span.output, self._model.target))


def _keeps_guessed_order(tags: Sequence[Span], translation: Layout) -> bool:
    written = placeable(translation.spans_in(0, len(translation.text)))
    ours, theirs = (
        [s.output for s in own if not TAG.fullmatch(s.output)] for own in (tags, written)
    )
    return ours == theirs
