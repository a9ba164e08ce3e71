"""Translates one text, sentence by sentence."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import regex

from accel_pipelines.jobs.steps import Steps, together
from accel_pipelines.jobs.text import scripts
from accel_pipelines.jobs.text.alphabet import Alphabet
from accel_pipelines.jobs.text.checks import LAST_RESORT, flag_reasons
from accel_pipelines.jobs.text.glossary import Glossary
from accel_pipelines.jobs.text.placeholders import STYLES, Masked, PlaceholderStyle
from accel_pipelines.jobs.text.sentences import Layout, Range
from accel_pipelines.jobs.text.spans import Role, Span, gaps, marked_spans
from accel_pipelines.pipelines.sentence_model import Output, SentenceModel

_LONGEST_SENTENCE = 160  # In tokens. Models that learnt from sentences drop parts of longer ones.
_CHARACTERS_PER_TOKEN = 20
_HELPED_BY_ANOTHER_STYLE = frozenset(["copy", "empty", "loop"])
_BREAKS = regex.compile(f"[{scripts.LINE_BREAKS}]+")
_WORDS = regex.compile(r"[\p{L}\p{N}].*[\p{L}\p{N}\p{M}]|\p{L}")


class Flag(NamedTuple):
    reason: str
    source: str
    output: str


class Translation(NamedTuple):
    text: str
    flags: Sequence[Flag] = ()


class TextTranslator:
    def __init__(self, model: SentenceModel, glossary: Glossary, split: bool) -> None:
        self._model, self._split = model, split
        self._glossary = glossary.without_heading(model.source, model.target)
        self._alphabet = Alphabet(model.can_read, model.special_tokens)
        self._styles = [each for each in STYLES if self._alphabet.has(each.placeholder(1234567889))]
        self._longest = min(model.longest, _LONGEST_SENTENCE) if split else model.longest

    def translate(self, text: str) -> Steps[Translation]:
        layout = Layout(text, self._spans(text))
        ranges = list(self._ranges(layout))
        done = yield from together([self._sentence(layout, *each) for each in ranges])
        parts: list[str] = []
        place = 0
        for (start, end), translation in zip(ranges, done, strict=True):
            between = self._copied(layout, place, start)
            if parts:
                between = scripts.sentence_gap(between, text[place - 1], self._model.target)
            parts += [between, translation.text]
            place = end
        parts.append(self._copied(layout, place, len(text)))
        output, found = "".join(parts), [flag for each in done for flag in each.flags]
        if self._alphabet.lacks_script_of(text):
            found.append(Flag("copy", text, output))
        return Translation(output, found)

    def _spans(self, text: str) -> list[Span]:
        spans = [self._term_for(text, span) for span in marked_spans(text)]
        for find in self._glossary.spans, self._alphabet.foreign_spans:
            found = [span for gap in gaps(spans, 0, len(text)) for span in find(text, *gap)]
            spans = sorted([*spans, *found], key=lambda span: span.start)
        return spans

    def _term_for(self, text: str, span: Span) -> Span:
        """The glossary holds for a whole span too, such as a site's name."""
        term = self._glossary.span_at(text, span.start, span.end)
        return term if term and term.end == span.end else span

    def _ranges(self, layout: Layout) -> Iterator[Range]:
        fits, language = partial(self._fits, layout), self._model.source or "en"
        for line in layout.lines():
            for sentence in layout.sentences(*line, language) if self._split else [line]:
                yield from layout.fitting(*sentence, fits)

    def _fits(self, layout: Layout, start: int, end: int) -> bool:
        masked = Masked(layout.text, start, end, layout.spans_in(start, end))
        if sum(map(len, masked.stretches)) > self._longest * _CHARACTERS_PER_TOKEN:
            return False
        stretches = self._as_read(masked.stretches)
        prompts = {masked.prompt(stretches, style) for style in self._styles or STYLES}
        # ASCII takes a token for each character at most, and one for the leading space.
        unsure = (each for each in prompts if len(each) >= self._longest or not each.isascii())
        return all(len(self._model.tokens(prompt)) <= self._longest for prompt in unsure)

    def _copied(self, layout: Layout, start: int, end: int) -> str:
        """Text with nothing to translate, in which the glossary still holds."""
        masked = Masked(layout.text, start, end, layout.spans_in(start, end))
        return masked.joined(masked.stretches, range(len(masked.holes)))

    def _as_read(self, stretches: Sequence[str]) -> list[str]:
        """Models know little of text in capitals."""
        if scripts.in_capitals("".join(stretches)):
            lower = [scripts.lowered(stretch, self._model.source) for stretch in stretches]
            first = partial(scripts.raised, language=self._model.source)
            stretches = [scripts.LETTER.sub(lambda each: first(each[0]), lower[0], 1), *lower[1:]]
        calm = (scripts.without_shouting(stretch, self._model.source) for stretch in stretches)
        return [self._alphabet.readable(stretch) for stretch in calm]

    def _sentence(self, layout: Layout, start: int, end: int) -> Steps[Translation]:
        source, spans = layout.text[start:end], layout.spans_in(start, end)
        masked = Masked(layout.text, start, end, spans)
        capitals = scripts.in_capitals("".join(masked.stretches))
        if capitals:
            masked = Masked(layout.text, start, end, [self._in_capitals(span) for span in spans])
        stretches = self._as_read(masked.stretches)

        tries = []
        for style in self._styles if masked.holes else STYLES[:1]:
            prompt = masked.prompt(stretches, style)
            output = (yield [prompt])[prompt]
            if (text := masked.restored(self._as_written(output, capitals), style)) is not None:
                tries.append((text, list(_flag_reasons_without(style, prompt, output))))
                if _HELPED_BY_ANOTHER_STYLE.isdisjoint(tries[-1][1]):
                    break
        if not tries:
            tries.append((yield from self._around(masked, stretches, capitals)))
        text, reasons = min(tries, key=lambda each: len(each[1]))
        return Translation(text, [Flag(reason, source, text) for reason in reasons])

    def _around(
        self, masked: Masked, stretches: Sequence[str], capitals: bool
    ) -> Steps[tuple[str, list[str]]]:
        """The last resort: each stretch alone, with the spans where they were."""
        cores = {
            index: core
            for index, stretch in enumerate(stretches)
            if scripts.LETTER.search(stretch) and (core := _WORDS.search(stretch))
        }
        outputs = yield [core[0] for core in cores.values()]
        written, reasons = list(masked.stretches), [LAST_RESORT]
        for index, core in cores.items():
            output = outputs[core[0]]
            text = self._as_written(output, capitals).rstrip(".") or core[0]
            written[index] = core.string[: core.start()] + text + core.string[core.end() :]
            reasons += flag_reasons(core[0], output)
        return masked.joined(written, range(len(masked.holes))), list(dict.fromkeys(reasons))

    def _as_written(self, output: Output, capitals: bool) -> str:
        text = _BREAKS.sub(" ", output.text).strip()
        return scripts.raised(text, self._model.target) if capitals else text

    def _in_capitals(self, span: Span) -> Span:
        if span.role is not Role.TERM or span.output in self._glossary.terms:
            return span
        return span._replace(output=scripts.raised(span.output, self._model.target))


def _flag_reasons_without(style: PlaceholderStyle, prompt: str, output: Output) -> Iterator[str]:
    bare = output._replace(text=style.pattern.sub("", output.text))
    return flag_reasons(style.pattern.sub("", prompt), bare)
