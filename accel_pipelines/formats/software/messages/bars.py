"""A plural's forms between bars, as in `One file|:count files`.

Laravel and Symfony choose among them by the target's rules. vue-i18n knows only 0, 1 and more,
unless the app brings a rule of its own.
"""

import math
import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

from accel_pipelines.formats.base.inline import Piece, literal, merged
from accel_pipelines.formats.software.messages.counts import (
    Count,
    count_in,
    is_inflected,
    is_named_as_a_count,
    with_count,
)
from accel_pipelines.formats.software.messages.plurals import Form, Rules, cldr_forms, library_forms
from accel_pipelines.translate.protect.message_syntax import INTERVAL, OF_PHP, bars_in
from accel_pipelines.translate.protect.tags import COUNT

# Those of both libraries. In any other language they take the first form.
_PHP_RULES: Rules = {
    "af bg bn ca da de el en eo es et eu fa fi fo fur fy gl gu ha he hu is it ku lb ml mn mr nah "
    "nb ne nl nn no oc om or pa pap ps pt so sq sv sw ta te tk ur zu": (2, "n != 1"),
    "am bh fil fr gun hi hy ln mg nso pt-BR ti wa": (2, "n > 1"),
    "be bs hr ru sr uk": "ru",
    **{own: own for own in ("ar", "cs", "lt", "pl", "ro", "sk")},
    "cy": (4, "n==1 ? 0 : n==2 ? 1 : n==8 || n==11 ? 2 : 3"),
    "ga": (3, "n==1 ? 0 : n==2 ? 1 : 2"),
    "lv": (3, "n==0 ? 0 : n%10==1 && n%100!=11 ? 1 : 2"),
    "mk": (2, "n%10 != 1"),
    "mt": (4, "n==1 ? 0 : n==0 || n%100>=2 && n%100<=10 ? 1 : n%100>=11 && n%100<=19 ? 2 : 3"),
    "sl": (4, "n%100==1 ? 0 : n%100==2 ? 1 : n%100==3 || n%100==4 ? 2 : 3"),
}
OF_VUE = re.compile(r"(?<![{%$])\{\w+\}(?!\})")
_PLACEHOLDER = re.compile(f"{OF_PHP.pattern}|{OF_VUE.pattern}")
_COUNT = re.compile(r":count\b|%count%|\{(?:n|count)\}")
_LABEL = re.compile(r"\s*\w+:\s+")  # Symfony's, as in `one: A file|more: Files`
_NUMBERS = range(200)
_Forms = tuple[Sequence[Piece], bool]  # with whether they suit the target


class _BarForm(NamedTuple):
    whole: str
    words: str
    numbers: frozenset[int] | None  # if it names them, as `[2,*]` does


def forms_between_bars(text: str, in_php_file: bool, tag: str, name: str) -> _Forms:
    """The text with the target's forms, as far as it is sure which those are."""
    segments = _segments(text)
    if len(segments) < 2 or not all(each.words for each in segments):
        return [text], True
    words, bare = segments[-1].words, " ".join(each.words for each in segments)
    has_count, has_range = bool(_COUNT.search(words)), "," in "".join(INTERVAL.findall(text))
    is_plural = (
        has_range or _are_forms(segments[-2].words, words) or (has_count and " |" not in text)
    )
    if not (is_plural or has_count):
        return [text], True
    is_php = has_range or OF_PHP.search(bare) or (in_php_file and not OF_VUE.search(text))
    if is_plural and is_php:
        return _for_php(text, segments, library_forms(_PHP_RULES, tag, name, (1, "0")))
    try:
        return [text], not _is_mixed(_NUMBERS[2:], [*cldr_forms(tag, name).values()])
    except ValueError:  # The language's forms are not known.
        return [text], False


def _segments(text: str) -> list[_BarForm]:
    edges = [0, *(at for bar in bars_in(text) if bar.output == "|" for at in bar[:2]), len(text)]
    wholes = [text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True)]
    intervals = [INTERVAL.match(each) for each in wholes]
    named = [each[0] for each in intervals if each]
    # To vue-i18n, the start of "{0} file | {0} files" is a placeholder.
    if len(set(named)) < len(named) or (named == ["{0}"] and not intervals[0]):
        intervals = [None] * len(wholes)
    return [
        _BarForm(whole, whole[own.end() if own else 0 :].strip(), own and _numbers_in(own[0]))
        for whole, own in zip(wholes, intervals, strict=True)
    ]


def _numbers_in(interval: str) -> frozenset[int]:
    ends = re.findall(r"-?\d+(?:\.\d+)?|\*|-?Inf", interval) or ["*"]
    if interval[0] == "{":
        return frozenset(n for n in _NUMBERS if str(n) in ends)
    low = -math.inf if ends[0] == "*" else float(ends[0])
    high = math.inf if ends[-1] == "*" else float(ends[-1])
    outside = [low] * (interval[0] == "]") + [high] * (interval[-1] == "[")
    return frozenset(n for n in _NUMBERS if low <= n <= high and n not in outside)


def _are_forms(singular: str, plural: str) -> bool:
    """`Sign in | Sign up` are none, and neither are `News | Newsletter`."""
    one, other = (re.findall(r"[^\W\d]+", text.lower())[:50] for text in (singular, plural))
    has_count = bool(_COUNT.search(plural))
    if not has_count and 2 * len({*one} & {*other}) + 2 < len({*other}):
        return False
    return any(
        is_inflected(a, b) and (has_count or b.endswith(("s", "en")))
        for b in {*other} - {*one}
        for a in {*one} - {*other}
    )


def _is_mixed(numbers: Collection[int], forms: Sequence[Form]) -> bool:
    return sum(not {*form.numbers}.isdisjoint(numbers) for form in forms) > 1


def _for_php(text: str, segments: Sequence[_BarForm], forms: Sequence[Form]) -> _Forms:
    """A range without an end becomes forms too. Those stand first, since Laravel counts ranges
    among them."""
    plain = [each.words for each in segments if each.numbers is None]
    if len({label[0] for each in plain if (label := _LABEL.match(each))}) == len(plain) > 1:
        plain = [_LABEL.sub("", each, 1) for each in plain]
    ranged = [each for each in segments if each.numbers is not None]
    unfit = [
        each
        for each in ranged
        if _PLACEHOLDER.search(each.words) and _is_mixed(each.numbers or (), forms)
    ]
    if not plain and unfit[-1:] == ranged[-1:] and _NUMBERS[-1] in (unfit[-1].numbers or ()):
        singular = next((each.words for each in ranged if each.numbers == frozenset([1])), "")
        plain = [singular, ranged.pop().words]
        unfit.pop()
    if len(plain) != 2:  # The source may be in a language with other forms.
        return [text], not unfit and len(plain) in (0, len(forms))
    count = count_in(_PLACEHOLDER, plain[0], plain[-1], is_output=False)
    if not _shows_the_number(count, *plain):  # That stands beside the string.
        count = Count(None, True)
    if not plain[0]:
        plain[0], count = plain[-1], count._replace(in_singular=False, around=None)
    sources = [form.source(count) for form in forms]
    is_same = [own for own, _ in sources] == [True, False] and len(segments) == len(ranged) + 2
    if is_same and (count.in_singular or sources[0][1] is None):
        return [text], not unfit
    pieces: list[Piece] = []
    for is_singular, sample in sources:
        pieces += ["|", *_shown(plain[0] if is_singular else plain[-1], count.showing(sample))]
    pieces += [f"|{each.whole}" for each in ranged]
    is_unsure = count.placeholder is None and _PLACEHOLDER.search(plain[-1]) and len(forms) > 2
    return merged(pieces[1:]), not (unfit or is_unsure or (False, 1) in sources)


def _shows_the_number(count: Count, singular: str, plural: str) -> bool:
    """In `:name's order|:name's orders` the only placeholder is no number."""
    if count.placeholder is None or not count.in_singular:
        return count.placeholder is not None
    one, other = (text.partition(count.placeholder)[2].split()[:1] for text in (singular, plural))
    return one != other or is_named_as_a_count(count.placeholder)


def _shown(words: str, count: Count) -> list[Piece]:
    if count.placeholder is None or count.sample is None:
        return [words]
    code = replace(literal(COUNT, count.placeholder), sample=count.sample)
    for found in _PLACEHOLDER.finditer(words):
        if found[0] == count.placeholder:
            return [words[: found.start()], code, words[found.end() :]]
    return with_count([words], count.around, code) if count.around else [words]
