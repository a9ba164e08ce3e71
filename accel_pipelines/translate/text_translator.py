"""Translates one text, sentence by sentence."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, cached_property, partial
from itertools import pairwise

import regex

from accel_pipelines.languages import scripts
from accel_pipelines.languages.codes import stands_for
from accel_pipelines.translate.checks.registry import COPY
from accel_pipelines.translate.examples import MOST_EXAMPLES, with_examples
from accel_pipelines.translate.glossary import Glossary
from accel_pipelines.translate.interfaces import TextOptions
from accel_pipelines.translate.model import Example, Query, TranslationModel
from accel_pipelines.translate.near_matches import Match
from accel_pipelines.translate.placement.span_transfer import Passage, WordLinks
from accel_pipelines.translate.placement.tag_placement import aligned
from accel_pipelines.translate.protect.acronyms import is_acronym
from accel_pipelines.translate.protect.alphabet import Alphabet
from accel_pipelines.translate.protect.spans import Role
from accel_pipelines.translate.protect.tags import TAG, Syntax, with_count_shown
from accel_pipelines.translate.protect.word_parts import widened
from accel_pipelines.translate.segment.layout import Reader
from accel_pipelines.translate.segment.sentences import INITIALS, Layout, Range, is_likely_a_label
from accel_pipelines.translate.segment.wrapping import rewrapped, soft_breaks
from accel_pipelines.translate.sentence_translator import Part, SentenceTranslator
from accel_pipelines.translate.tasks import TranslationTask, ready, together
from accel_pipelines.translate.units import Flag, Translation, worst

_FIRST_WORD = regex.compile(r"\p{L}+|(?s:.)")
Known = Callable[[str], Translation | None]  # gives a person's translation of a sentence
_Nearest = Callable[[str, int], Sequence[Match]]  # gives that many entries that are like a text
_WITH_AN_EXAMPLE = Query("", examples=(("", ""),))


def _always(start: int, end: int) -> bool:
    return True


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
        self.onward, self._made_from = onward, (model, pair, glossary, options, onward)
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
        self._one_sentence = SentenceTranslator(model, pair, self._reader, options)

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return TextTranslator, self._made_from

    def translate(
        self,
        text: str,
        known: Known | None = None,
        syntax: Syntax = Syntax.GUESSED,
        nearest: _Nearest | None = None,
    ) -> TranslationTask[Translation]:
        way = self._translate if syntax is Syntax.GUESSED else self._with_tags
        if nearest is None or not self._takes_examples:
            return way(text, known, syntax)

        @cache
        def examples_near(own: str) -> list[Example]:
            pairs = (match[:2] for match in nearest(own, MOST_EXAMPLES))
            return [each for pair in pairs for each in self.examples(*pair, syntax) if each]

        def candidates(sentence: str) -> list[Example]:
            """An entry may be a sentence, or a whole paragraph."""
            return examples_near(sentence) + examples_near(text)

        return with_examples(way(text, known, syntax), candidates, self._model.takes)

    @cached_property
    def _takes_examples(self) -> bool:
        return self.onward is None and self._model.takes(_WITH_AN_EXAMPLE)

    def examples(self, text: str, translation: str, syntax: Syntax) -> list[Example | None]:
        """What the model would be asked for the text, with the answers that give the translation.

        That is for each sentence, or for the whole where the two have other numbers of them. None
        stands for one that no answer would give.
        """
        syntax = Syntax.STRING if syntax is Syntax.GUESSED and TAG.search(text) else syntax
        ours, theirs = (
            self._reader.layout((with_count_shown(each) or [each])[0], syntax)
            for each in (text, translation)
        )
        asked = self._bodies(ours, self._language)
        answers = self._bodies(theirs, self._model.target or self._language)
        if asked and answers and len(asked) != len(answers):
            asked, answers = ([(own[0][0], own[-1][1])] for own in (asked, answers))
        return [
            self._one_sentence.example(ours, own, theirs, answer)
            for own, answer in zip(asked, answers, strict=False)
        ]

    def _bodies(self, layout: Layout, language: str) -> list[Range]:
        """Its sentences without their labels, however long."""
        return [
            body
            for start, end in self._sentences(layout, language)
            for body in layout.fitting(layout.after_label(start, end, language), end, _always)
        ]

    def _with_tags(
        self, text: str, known: Known | None, syntax: Syntax
    ) -> TranslationTask[Translation]:
        if (whole := widened(text)) != text:
            is_known = known and self.has_known_sentence(text, known, syntax)
            text = text if is_known or self._model.can_align else whole
        if counted := with_count_shown(text):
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
                own = self._parts(layout, *sentence)
                parts += (self._passed_on(each, syntax) for each in own) if self.onward else own
        done = yield from together(parts)
        if syntax is Syntax.MESSAGE:
            done = [
                (own, each._replace(text=rewrapped(layout.plain.as_written(*own), each.text)))
                for own, each in done
            ]
        if len(done) == 1 and done[0][0] == (0, len(layout.text)):
            whole = done[0][1].text
        else:
            whole = "".join(self._pieces(layout, done))
        if syntax is not Syntax.GUESSED and all(layout.copied(*own) == t.text for own, t in done):
            whole = layout.copied(0, len(layout.text))
        flags = [flag for _, translation in done for flag in translation.flags]
        may_lack = not layout.text.isascii() and all(flag.reason != COPY for flag in flags)
        if may_lack and any(self._lacks_script(layout, *each) for each in sentences):
            flags.append(Flag(COPY, text, whole))
        return Translation(whole, flags, worst([translation for _, translation in done]))

    def _pieces(self, layout: Layout, done: Sequence[Part]) -> Iterator[str]:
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

    def _known_part(self, layout: Layout, start: int, end: int, known: Known) -> Part | None:
        """With or without its label and the markup around it, as it is written or as it reads."""
        body, plain = layout.after_label(start, end, self._language), layout.plain
        ranges = layout.without_spaces(start, end), *layout.fitting(body, end, _always)
        for own in dict.fromkeys(each for each in ranges if layout.has_words(*each)):
            if (found := known(written := plain.as_written(*own))) is not None:
                return own, found
            if (read := layout.text[slice(*own)]) != written and (found := known(read)) is not None:
                return own, found._replace(text=plain.escaped(found.text))
        return None

    def _passed_on(self, task: TranslationTask[Part], syntax: Syntax) -> TranslationTask[Part]:
        own, first = yield from task
        if self.onward is None:
            return own, first
        second = yield from self.onward.translate(first.text, syntax=syntax)
        return own, Translation(second.text, [*first.flags, *second.flags], worst([first, second]))

    def _sentences(self, layout: Layout, language: str | None = None) -> Iterator[Range]:
        for line in layout.lines():
            yield from (
                layout.sentences(*line, language or self._language) if self._split else [line]
            )

    def _is_word(self, letters: str) -> bool:
        return self._model.count_tokens(letters) == 1

    def _lacks_script(self, layout: Layout, start: int, end: int) -> bool:
        """Code, addresses and the glossary's terms may be in any script."""
        if layout.text[start:end].isascii():
            return False
        foreign = [span.output for span in layout.spans_in(start, end) if span.role is Role.FOREIGN]
        return self._alphabet.lacks_script_of("".join([*layout.stretches(start, end), *foreign]))

    def _parts(self, layout: Layout, start: int, end: int) -> Iterator[TranslationTask[Part]]:
        """A sentence without its label, in as many parts as it needs to fit."""
        fits, body = (
            partial(self._one_sentence.fits, layout),
            layout.after_label(start, end, self._language),
        )
        initials = body > start and INITIALS.match(layout.text, start, body)
        for part in layout.fitting(body, end, fits):
            if is_acronym(layout.stretches(*part), self._language, self._is_word):
                continue
            if initials and part[0] == body and fits(initials.start(), part[1]):
                yield self._after_initials(layout, initials.start(), *part)
            else:
                yield self._one_sentence.translate(layout, *part)

    def _after_initials(
        self, layout: Layout, first: int, start: int, end: int
    ) -> TranslationTask[Part]:
        """In "C. Chair" the letter is a label, and in "C. Smith's car" it moves with the name."""
        initials, name = layout.text[first:start], _FIRST_WORD.match(layout.text, start, end)[0]
        _, bare = without = yield from self._one_sentence.translate(layout, start, end)
        has_moved = name in bare.text and not bare.text.startswith(name)
        if has_moved or not is_likely_a_label(initials):
            _, whole = with_initials = yield from self._one_sentence.translate(layout, first, end)
            if " ".join([*initials.split(), name]) in whole.text:
                return with_initials
        return without
