"""Tells a broken checkpoint, whose output has nothing to do with its input, from a working one."""

import re
from datetime import date

from accel_pipelines.languages.codes import base_language
from accel_pipelines.languages.defaults import ENGLISH
from accel_pipelines.translate.model import Output, Query, TranslationModel

_SENTENCES = ["The hotel has 48 rooms.", "She was born in 1987.", "We waited for 25 minutes."]
_DATES = date(1987, 3, 24), date(2005, 10, 17), date(2016, 6, 29)
_LONGEST, _LEEWAY = 4, 40  # times its source's length, and characters beyond that


def is_broken(model: TranslationModel, source: str) -> bool:
    """Numbers need no reference translation. One good answer is enough, to spare a weak model."""
    texts = _texts_in(base_language(source))
    outputs = model.translate(list(map(Query, texts))) if texts else []
    return bool(texts) and not any(map(_follows, texts, outputs))


def _texts_in(language: str) -> list[str]:
    """CLDR can write a date in nearly any language."""
    if language == ENGLISH:
        return _SENTENCES
    from babel import UnknownLocaleError
    from babel.dates import format_date

    try:
        return [format_date(each, "full", language) for each in _DATES]
    except UnknownLocaleError:
        return []


def _follows(text: str, output: Output) -> bool:
    if output.cut or len(output.text) > _LONGEST * len(text) + _LEEWAY:
        return False
    return bool(_numbers(text) & _numbers(output.text))


def _numbers(text: str) -> set[int]:
    return set(map(int, re.findall(r"\d+", text)))  # in any script's digits
