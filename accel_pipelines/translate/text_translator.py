"""Translates one text, sentence by sentence."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import regex

from accel_pipelines.languages import scripts
from accel_pipelines.languages.codes import stands_for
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
from accel_pipelines.translate.glossary import Glossary, may_inflect, uses_all
from accel_pipelines.translate.interfaces import TextOptions
from accel_pipelines.translate.model import Output, Query, TranslationModel
from accel_pipelines.translate.placement.placeholders import STYLES, Masked, PlaceholderStyle
from accel_pipelines.translate.placement.span_transfer import Passage, WordLinks
from accel_pipelines.translate.placement.tag_placement import BareSentence, aligned, placeable
from accel_pipelines.translate.protect.acronyms import is_acronym
from accel_pipelines.translate.protect.alphabet import Alphabet
from accel_pipelines.translate.protect.escapes import PlainText
from accel_pipelines.translate.protect.spans import Role, Span
from accel_pipelines.translate.protect.tags import TAG, Syntax, as_text, with_count_shown
from accel_pipelines.translate.protect.word_parts import widened
from accel_pipelines.translate.segment.layout import Reader
from accel_pipelines.translate.segment.sentences import INITIALS, Layout, Range, is_likely_a_label
from accel_pipelines.translate.segment.wrapping import rewrapped, soft_breaks
from accel_pipelines.translate.tasks import (
    TranslationTask,
    ask_score,
    ask_translation,
    ready,
    together,
)
from accel_pipelines.translate.units import Flag, QualityEstimate, Translation, worst

_LONGEST_SENTENCE = 160  # In tokens. Models that learnt from sentences drop parts of longer ones.
_CHARACTERS_PER_TOKEN = 20
_HELPED_BY_ANOTHER_STYLE = frozenset([COPY, EMPTY, LOOP])
_NOT_HELPED_BY_INSISTING = frozenset([CHANGED_NUMBER, CHANGED_SYMBOL, UNKNOWN_TOKEN])
_BREAKS = regex.compile(f"[{scripts.LINE_BREAKS}]+")
_FIRST_WORD = regex.compile(r"\p{L}+|(?s:.)")
_WORDS = regex.compile(r"[\p{L}\p{N}].*[\p{L}\p{N}\p{M}]|\p{L}")


class _Try(NamedTuple):
    text: str
    reasons: list[str]
    asked: tuple[Query, str] | None = None  # with the translation as the model wrote it


_Part = tuple[Range, Translation]
Known = Callable[[str], str | None]  # gives a person's translation of a sentence


class TextTranslator:
    def __init__(
        self,
        model: TranslationModel,
        pair: str,
        glossary: Glossary,
        options: TextOptions,
        onward: "TextTranslator | None",
    ) -> None:
        """`pair` names the model in requests. `onward` translates each of its results again."""
        self._model, self._split, self._pair = model, options.split, pair
        self._assesses, self.onward = options.assesses, onward
        self.source = model.source
        self._target: str | None = onward._target if onward else model.target
        # The name has the region, by which a termbase may differ.
        is_code = model.target_name and stands_for(model.target_name, model.target)
        locale = model.target_name if is_code else model.target
        self._glossary = glossary.without_heading(model.source, locale)
        self._alphabet = Alphabet(model.can_read, model.special_tokens)
        self._language = model.source or "en"
        breaks = partial(soft_breaks, language=self._language, is_word=self._is_word)
        self._reader = Reader(
            self._glossary, options.protection, self._alphabet, breaks if self._split else None
        )
        self.terms, self.used_terms = self._glossary.terms.keys(), set[str | None]()
        self._styles = [each for each in STYLES if self._alphabet.has(each.placeholder(1234567889))]
        self._longest = min(model.longest, _LONGEST_SENTENCE) if self._split else model.longest

    def translate(
        self, text: str, known: Known | None = None, syntax: Syntax = Syntax.GUESSED
    ) -> TranslationTask[Translation]:
        if syntax is not Syntax.GUESSED and (whole := widened(text)) != text:
            is_known = known and self.has_known_sentence(text, known, syntax)
            text = text if is_known or self._model.can_align else whole
        if syntax is not Syntax.GUESSED and (counted := with_count_shown(text)):
            found = yield from self._translate(counted[0], known, syntax)
            if (restored := counted[1](found.text)) is not None:
                return found._replace(text=restored)
        return (yield from self._translate(text, known, syntax))

    def _translate(
        self, text: str, known: Known | None, syntax: Syntax
    ) -> TranslationTask[Translation]:
        layout = self._reader.layout(text, syntax)
        for span in layout.spans_in(0, len(layout.text)) if self.terms else ():
            if span.role is Role.TERM:
                self.used_terms.add(self._glossary.term_of(layout.text[span.start : span.end]))
        sentences, parts = [], []
        for sentence in self._sentences(layout):
            if known and (part := self._known_part(layout, *sentence, known)):
                parts.append(ready(part))
            else:
                sentences.append(sentence)
                parts += (self._passed_on(each, syntax) for each in self._parts(layout, *sentence))
        done = yield from together(parts)
        if syntax is Syntax.MESSAGE:
            done = [
                (own, each._replace(text=rewrapped(layout.plain.as_written(*own), each.text)))
                for own, each in done
            ]
        whole = "".join(self._pieces(layout, done))
        if syntax is not Syntax.GUESSED and all(layout.copied(*own) == t.text for own, t in done):
            whole = layout.copied(0, len(layout.text))
        flags = [flag for _, translation in done for flag in translation.flags]
        is_flagged = any(flag.reason == COPY for flag in flags)
        if not is_flagged and any(self._lacks_script(layout, *each) for each in sentences):
            flags.append(Flag(COPY, text, whole))
        return Translation(whole, flags, worst([translation for _, translation in done]))

    def _pieces(self, layout: Layout, done: Sequence[_Part]) -> Iterator[str]:
        """Each part's translation, with what is copied before it, and then the rest."""
        place = 0
        for index, ((start, end), translation) in enumerate(done):
            between = layout.copied(place, start)
            if index:
                between = scripts.sentence_gap(between, layout.text[place - 1], self._target)
            yield from (between, translation.text)
            place = end
        yield layout.copied(place, len(layout.text))

    def passages(self, text: str) -> TranslationTask[list[Passage]]:
        """The model's translation, piece by piece."""
        layout = self._reader.layout(text)
        parts = [part for each in self._sentences(layout) for part in self._parts(layout, *each)]
        firsts = yield from together(parts)
        done = yield from together([self._passed_on(ready(each), layout.syntax) for each in firsts])
        edges = [0, *(layout.plain.written_place(at) for own, _ in done for at in own), len(text)]
        halfway = [each for _, first in firsts for each in (None, first.text)]
        pieces = zip(pairwise(edges), self._pieces(layout, done), [*halfway, None], strict=True)
        return [Passage(own[0], text[slice(*own)], output, first) for own, output, first in pieces]

    def links(self, source: str, output: str) -> TranslationTask[WordLinks | None]:
        """Between the words of a sentence and of its translation, if the model shows them."""
        if not self._model.can_align:
            return None
        return (yield from aligned(source, output, self._reader.layout, self._pair))

    def has_known_sentence(self, text: str, known: Known, syntax: Syntax) -> bool:
        layout = self._reader.layout(text, syntax)
        return any(self._known_part(layout, *each, known) for each in self._sentences(layout))

    def _known_part(self, layout: Layout, start: int, end: int, known: Known) -> _Part | None:
        """With or without its label and the markup around it, as it is written or as it reads."""
        body, plain = layout.after_label(start, end, self._language), layout.plain
        ranges = layout.without_spaces(start, end), *layout.fitting(body, end, lambda *_: True)
        for own in dict.fromkeys(each for each in ranges if layout.has_words(*each)):
            if (found := known(written := plain.as_written(*own))) is not None:
                return own, Translation(found)
            if (read := layout.text[slice(*own)]) != written and (found := known(read)) is not None:
                return own, Translation(plain.escaped(found))
        return None

    def _passed_on(self, task: TranslationTask[_Part], syntax: Syntax) -> TranslationTask[_Part]:
        own, first = yield from task
        if self.onward is None:
            return own, first
        second = yield from self.onward.translate(first.text, syntax=syntax)
        return own, Translation(second.text, [*first.flags, *second.flags], worst([first, second]))

    def _sentences(self, layout: Layout) -> Iterator[Range]:
        for line in layout.lines():
            yield from layout.sentences(*line, self._language) if self._split else [line]

    def _is_word(self, letters: str) -> bool:
        return self._model.count_tokens(letters) == 1

    def _lacks_script(self, layout: Layout, start: int, end: int) -> bool:
        """Code, addresses and the glossary's terms may be in any script."""
        if layout.text[start:end].isascii():
            return False
        foreign = [span.output for span in layout.spans_in(start, end) if span.role is Role.FOREIGN]
        return self._alphabet.lacks_script_of("".join([*layout.stretches(start, end), *foreign]))

    def _parts(self, layout: Layout, start: int, end: int) -> Iterator[TranslationTask[_Part]]:
        """A sentence without its label, in as many parts as it needs to fit."""
        fits, body = partial(self._fits, layout), layout.after_label(start, end, self._language)
        initials = INITIALS.match(layout.text, start, body)
        for part in layout.fitting(body, end, fits):
            if is_acronym(layout.stretches(*part), self._language, self._is_word):
                continue
            if initials and part[0] == body and fits(initials.start(), part[1]):
                yield self._after_initials(layout, initials.start(), *part)
            else:
                yield self._sentence(layout, *part)

    def _after_initials(
        self, layout: Layout, first: int, start: int, end: int
    ) -> TranslationTask[_Part]:
        """In "C. Chair" the letter is a label, and in "C. Smith's car" it moves with the name."""
        initials, name = layout.text[first:start], _FIRST_WORD.match(layout.text, start, end)[0]
        _, bare = without = yield from self._sentence(layout, start, end)
        has_moved = name in bare.text and not bare.text.startswith(name)
        if has_moved or not is_likely_a_label(initials):
            _, whole = with_initials = yield from self._sentence(layout, first, end)
            if " ".join([*initials.split(), name]) in whole.text:
                return with_initials
        return without

    def _fits(self, layout: Layout, start: int, end: int) -> bool:
        masked = Masked(layout.plain, start, end, layout.spans_in(start, end))
        if sum(map(len, masked.stretches)) > self._longest * _CHARACTERS_PER_TOKEN:
            return False
        stretches = self._as_read(masked.stretches)
        prompts = {masked.prompt(stretches, style) for style in self._styles or STYLES}
        # ASCII takes a token for each character at most, and one for the leading space.
        unsure = (each for each in prompts if len(each) >= self._longest or not each.isascii())
        return all(self._model.count_tokens(prompt) <= self._longest for prompt in unsure)

    def _as_read(self, stretches: Sequence[str]) -> list[str]:
        """Models know little of text in capitals."""
        if scripts.in_capitals("".join(stretches)):
            lower = [scripts.lowered(stretch, self._model.source) for stretch in stretches]
            first = partial(scripts.raised, language=self._model.source)
            stretches = [scripts.LETTER.sub(lambda each: first(each[0]), lower[0], 1), *lower[1:]]
        calm = (scripts.without_shouting(stretch, self._model.source) for stretch in stretches)
        return [self._alphabet.readable(stretch) for stretch in calm]

    def _sentence(self, layout: Layout, start: int, end: int) -> TranslationTask[_Part]:
        """A parser's tags are placed by attention. Guessed ones may be no pairs at all, so they
        first get placeholders, which keep their order."""
        ways = [self._with_placeholders, self._aligned]
        if any(TAG.fullmatch(span.output) for span in placeable(layout.spans_in(start, end))):
            ways.reverse()
        for way in ways:
            if (translation := (yield from way(layout, start, end))) is not None:
                return (start, end), translation
        masked, capitals = self._masked(layout, start, end)
        found = yield from self._around(masked, self._as_read(masked.stretches), capitals)
        return (start, end), (yield from self._judged(layout, start, end, found))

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
        tries = yield from self._with_terms(layout, start, end, capitals)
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
        best = min(tries, key=lambda each: len(each.reasons))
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
        text = as_text(_BREAKS.sub(" ", output.text).strip())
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
