"""Rewrites a language in another of its scripts, where that needs no model."""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import regex

from accel_pipelines.languages.codes import base_language, standard_tag, written_form

_TRADITIONAL, _LATIN_SERBIAN = "zh-Hant", "sr-Latn"
_HAN, _CYRILLIC = regex.compile(r"\p{Han}+"), regex.compile(r"\p{Cyrillic}+")
_SERBIAN = dict(
    zip(
        "абвгдђежзијклљмнњопрстћуфхцчџш",
        [*"abvgdđežzijkl", "lj", *"mn", "nj", *"oprstćufhcč", "dž", "š"],
        strict=True,
    )
)


class Conversion(NamedTuple):
    """It changes characters, and never the choice of words."""

    name: str  # of OpenCC's configuration, or else `sr-Latn`

    def __call__(self, text: str) -> str:
        if self.name == _LATIN_SERBIAN:
            return _CYRILLIC.sub(lambda word: _in_latin(word[0]), text)
        convert = _opencc(self.name)
        return _HAN.sub(lambda run: convert(run[0]), text)


def conversion_between(source: str, target: str) -> Conversion | None:
    """Latin Serbian has none to Cyrillic, since its foreign words would have to stay."""
    forms = written_form(source), written_form(target)
    if forms == ("zh", _TRADITIONAL):
        return Conversion(f"s2{_standard_of(target)}")
    if forms == (_TRADITIONAL, "zh"):
        return Conversion(f"{_standard_of(source)}2s")
    return Conversion(_LATIN_SERBIAN) if forms == ("sr", _LATIN_SERBIAN) else None


def as_written_in(text: str, language: str) -> str:
    """A detected language with its script, which the detector does not tell."""
    if base_language(language) != "zh":
        return language
    traditional, simplified = (
        sum(map(str.__ne__, text, Conversion(name)(text))) for name in ("t2s", "s2t")
    )
    # Some simplified forms are usual in traditional text too, so a tie goes to that.
    return _TRADITIONAL if traditional >= max(simplified, 1) else language


def _standard_of(traditional: str) -> str:
    return "hk" if (standard_tag(traditional) or "").endswith(("-HK", "-MO")) else "tw"


@cache
def _opencc(name: str) -> Callable[[str], Any]:
    from opencc import OpenCC

    return OpenCC(f"{name}.json").convert


def _in_latin(word: str) -> str:
    raised = str.upper if len(word) > 1 and word.isupper() else str.capitalize
    return "".join(
        _SERBIAN.get(each) or raised(_SERBIAN.get(each.lower(), "")) or each for each in word
    )
