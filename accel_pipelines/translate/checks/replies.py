"""Finds the translation in a decoder-only model's reply, and the signs that there is none.

Each sign counts only if the source lacks it, since a text may itself be an apology or a preamble.
"""

import math
import re
from typing import NamedTuple

import regex

from accel_pipelines.languages.codes import stands_for
from accel_pipelines.translate.checks.registry import ANSWER, EXPLANATION, PREAMBLE, REFUSAL

DENSE = regex.compile(r"[\p{Han}\p{Hangul}\p{Hiragana}\p{Katakana}]")
_MAY_BE_DENSE = re.compile("[^\0-\u10ff\u1200-\u2e7f]")
_DENSE_WEIGHT = 2.5  # the Latin letters that say as much as one of those
_USUAL_GROWTH, _SHORTEST = 1.15, 0.5  # a translation's length to its source's

_THOUGHT = regex.compile(r"(?s)<think>.*?(?:</think>|$)")
_END_OF_THOUGHT = "</think>"
_WRAPPED = regex.compile(r"(?s)<(answer|response)>(.*?)(?:</\1>)?")  # as Hunyuan and Granite do
_COLON = regex.compile(r"(?<!\d)[:\uff1a](?!//)|[:\uff1a](?![\d/])")
_OF_TRANSLATING = regex.compile(
    r"(?i)translat|tradu[cçiíztk]|übersetz|vertal|översätt|overs[æe]t|tłumacz|překlad|çeviri"
    r"|перев[оеё]д|переклад|翻[译譯訳]|[译譯]文|번역|ترجم"
)
_ASSENT = regex.compile(r"(?i)(?:sure|certainly|of course|okay|here(?:['\u2019]s| is))\b")
_NOTE = r"(?i:note|explanation|literally|alternatively|translation|remarque|hinweis|nota|注)\b"
_NOTE_LINE = regex.compile(rf"\W*{_NOTE}")
_NOTE_AT_END = regex.compile(rf"(?<=\S) *[(\uff08]{_NOTE}[^()\n]*[)\uff09]?$")
_SENTENCE_END = regex.compile(r"\p{Sentence_Terminal}+")
_OPENING = regex.compile(r"[(\uff08]")
_QUOTED = regex.compile(r'["“„«]\s*([^"“”„«»]+?)\s*["”“»]')
_QUOTE = regex.compile(r"(?<!\p{L})\p{QMark}|\p{QMark}(?!\p{L})")

_ENGLISH_REFUSAL = regex.compile(
    r"(?i)\bI(?: can(?:no|['\u2019])t| won['\u2019]t| will not"
    r"|(?: a|['\u2019])m (?:not |un)able to) (?:help|assist|translate|provide|fulfil|comply)"
    r"|\bas an AI\b"
)
_OTHER_REFUSAL = regex.compile(
    r"(?i)je ne peux pas (?:\w+ |[tl]['\u2019])?(?:aider|traduire|fournir|répondre)"
    r"|(?:ich kann|kann ich) (?:\w+ ){0,4}nicht (?:helfen|übersetzen)"
    r"|no puedo (?:ayudar|traducir|proporcionar)|não posso (?:ajudar|traduzir|fornecer)"
    r"|non posso (?:aiutar|tradurre|fornire)|не могу (?:\w+ )?(?:помочь|перевести)"
    r"|我(?:无法|不能)(?:帮|协助|翻译|提供)"
)
# Without one of these, a text in one of these languages cannot mean a refusal.
_KNOWN_DENIALS = ("de", "en", "es", "fr", "it", "pt", "ru", "zh")
_DENIAL = regex.compile(
    r"(?i)n['\u2019]|\b(?:no[nt]?|cannot|never|unable|impos+[ií]\w+|sorry|nicht\w*|kein\w*|nie"
    r"|leider|unmöglich|ne|pas|désolée?|nunca|não|не\w*|[AK]I|IA|ИИ)\b|[不无無没沒未]|抱歉|人工智能"
)
_ASKS = regex.compile(r"[?\uff1f\u061f]\P{L}*$")
_QUESTION_MARK = regex.compile(r"[?\uff1f\u061f\u055e\u1367]")
_WITHOUT_QUESTION_MARKS = ("bo", "el", "ja", "km", "lo", "my", "th")


class _Reply(NamedTuple):
    translation: str
    reasons: list[str]


def weighted_length(text: str) -> float:
    if text.isascii() or not _MAY_BE_DENSE.search(text):
        return len(text)
    return len(text) + (_DENSE_WEIGHT - 1) * len(DENSE.findall(text))


def read_reply(source: str, reply: str, languages: tuple[str | None, str | None]) -> _Reply:
    """`languages` are the short codes of the source and the target."""
    text = _without_reasoning(source, reply)
    label, _, labelled = text.partition(":")
    has_more_colons = len(_COLON.findall(text)) > len(_COLON.findall(source))
    if has_more_colons and label.isalpha() and len(label) > 3 and stands_for(label, languages[1]):
        text = labelled.strip()  # A prompt's own label, such as "French:"
    reasons = []
    for reason, without in (PREAMBLE, _without_preamble), (EXPLANATION, _without_explanation):
        if (rest := without(source, text)) != text:
            text = rest
            reasons.append(reason)
    if (quoted := _QUOTED.fullmatch(text)) and not _QUOTE.search(source):
        text = quoted[1]
    if _is_refusal(source, text, *languages):
        reasons.append(REFUSAL)
    elif text and _is_answer(source, text, languages[1]):
        reasons.append(ANSWER)
    return _Reply(text, reasons)


def _without_reasoning(source: str, text: str) -> str:
    if "<think>" not in source and _END_OF_THOUGHT not in source:
        # A model may take its thought to be open from the start, or close one that it never began.
        parts = _THOUGHT.sub("", text).split(_END_OF_THOUGHT)
        text = next(filter(str.strip, reversed(parts)), "")
    wrapped = _WRAPPED.fullmatch(text := text.strip())
    return wrapped[2].strip() if wrapped and f"<{wrapped[1]}>" not in source else text


def _lines(text: str) -> list[regex.Match]:
    return list(regex.finditer(r"\S(?:.*\S)?", text))


def _misfit(source: str, text: str) -> float:
    return abs(
        math.log((weighted_length(text) + 1) / (weighted_length(source) + 1) / _USUAL_GROWTH)
    )


def _without_preamble(source: str, text: str) -> str:
    lines, colons = _lines(text), list(_COLON.finditer(text))
    has_more_lines = len(lines) > max(len(_lines(source)), 1)
    if len(colons) > len(_COLON.findall(source)) and colons[0].end() <= lines[0].end():
        head, rest = text[: colons[0].start()], text[colons[0].end() :].lstrip("*").strip()
        fills_a_line = has_more_lines and rest == text[lines[1].start() :]
        announces = _OF_TRANSLATING.search(head) and not _OF_TRANSLATING.search(source)
        announces = announces and _misfit(source, rest) < _misfit(source, text)
        is_whole = weighted_length(rest) >= _SHORTEST * weighted_length(source)
        # In "Bonjour. (Translation: ...)" the translation came first.
        is_note = _OPENING.search(head) and not regex.search(r"[)\uff09]", head)
        if (fills_a_line or announces) and is_whole and not is_note:
            return rest
    if has_more_lines and _ASSENT.match(text) and not _NOTE_LINE.match(lines[1][0]):
        first = _lines(source)[0][0] if source.strip() else ""
        if _misfit(first, lines[1][0]) < _misfit(first, lines[0][0]):
            return text[lines[1].start() :]
    return text


def _without_explanation(source: str, text: str) -> str:
    """A model may also break a translation into lines, so their length decides."""
    lines, own = _lines(text), max(len(_lines(source)), 1)
    if len(lines) > own:
        ends = [lines[own - 1].end()]
        for line in lines[own:]:
            if _NOTE_LINE.match(line[0]):
                break
            ends.append(line.end())
        parts, sentences = [text[:end] for end in ends], len(_SENTENCE_END.findall(source))
        whole = [each for each in parts if len(_SENTENCE_END.findall(each)) >= sentences]
        text = min(whole or parts, key=lambda each: _misfit(source, each))
    if len(_OPENING.findall(text)) > len(_OPENING.findall(source)):
        return _NOTE_AT_END.sub("", text)
    return text


def _is_refusal(source: str, text: str, language: str | None, target: str | None) -> bool:
    in_english = _ENGLISH_REFUSAL.search(text)
    if in_english and target not in ("en", None):
        return not _ENGLISH_REFUSAL.search(source)
    could_mean_it = language not in _KNOWN_DENIALS or _DENIAL.search(source)
    return bool(in_english or _OTHER_REFUSAL.search(text)) and not could_mean_it


def _is_answer(source: str, text: str, target: str | None) -> bool:
    is_asked = _ASKS.search(source) and target not in _WITHOUT_QUESTION_MARKS
    return bool(is_asked) and not _QUESTION_MARK.search(text)
