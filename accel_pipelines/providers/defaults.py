"""Fetches, tries out and holds the default models of a job."""

import re
import sys
from collections.abc import Mapping
from datetime import date
from typing import Any

from accel_pipelines.common.wording import Option
from accel_pipelines.errors import warn
from accel_pipelines.languages.codes import base_language
from accel_pipelines.languages.conversion import conversion_between
from accel_pipelines.languages.defaults import (
    ENGLISH,
    STANDARD_QUALITY,
    Hop,
    check_quality,
    default_hops,
    described,
)
from accel_pipelines.providers.opening import NamedModel
from accel_pipelines.translate.interfaces import LanguageChoice
from accel_pipelines.translate.model import Output, Query, TranslationModel

_FOR_ONE_MODEL = "prompt", "shortlist", "forced_bos_token_id"


class DefaultModels:
    """Implements `DefaultsProvider`."""

    chooses = True
    is_for_one_job = True  # A server's languages are not bounded, and it tries a download again.

    def __init__(self, keywords: Mapping[str, Any], announces: bool) -> None:
        """`keywords` are `pipeline`'s. A download is announced in any case."""
        if given := [name for name in _FOR_ONE_MODEL if keywords.get(name) is not None]:
            raise ValueError(f"A {given[0]} suits one model only. Name that with {Option.MODEL}.")
        self._keywords, self._announces = dict(keywords), announces
        if self._keywords.pop("endpoint", None) is not None:
            raise ValueError(
                f"{Option.ENDPOINT} needs {Option.MODEL}, with the name that the server has for it."
            )
        check_quality(quality := self._keywords.pop("quality", None), has_model=False)
        self.quality: str = quality or STANDARD_QUALITY
        self._loaded: dict[tuple[str, str | None], NamedModel] = {}  # by name and revision
        self._models: dict[Hop, TranslationModel] = {}
        self._tried: set[str] = set()
        self._broken: set[str] = set()

    def check(self, languages: LanguageChoice) -> str | None:
        source = ENGLISH if languages.detects else languages.source or ENGLISH
        for target in languages.targets:
            if base_language(source) != base_language(target):
                self.hops(source, target)
        return languages.targets[0]

    def hops(self, source: str | None, target: str | None) -> list[Hop]:
        assert source and target
        return default_hops(source, target, self._broken, self.quality)

    def working_hops(self, source: str | None, target: str | None) -> list[Hop]:
        """It opens the models, and takes the next choice in a broken one's place."""
        while not all(map(self._works, hops := self.hops(source, target))):
            pass
        return hops

    def is_loaded(self, hop: Hop) -> bool:
        return (hop.model, hop.revision) in self._loaded

    def open(self, hop: Hop) -> TranslationModel:
        if hop not in self._models:
            model = self._for_pair(hop)
            if hop.written:
                model.convert_outputs(conversion_between(hop.written, hop.target), hop.target)
            self._models[hop] = model
        return self._models[hop]

    def _works(self, hop: Hop) -> bool:
        if hop.model not in self._tried and _is_broken(self.open(hop), hop.source):
            warn(f"{hop.model} gives broken output on a short trial, so it is passed over.")
            self._broken.add(hop.model)
            del self._models[hop], self._loaded[hop.model, hop.revision]
        self._tried.add(hop.model)
        return hop.model not in self._broken

    def _for_pair(self, hop: Hop) -> TranslationModel:
        from accel_pipelines.weights.hub import local_folder

        keywords = {**({"revision": hop.revision} if hop.revision else {}), **self._keywords}
        choice = f"for {hop.source} to {hop.target}: {described(hop.model)}"
        is_here = self.is_loaded(hop) or local_folder(hop.model, keywords) is not None
        if self._announces or not is_here:
            print(f"Model {choice}", file=sys.stderr, flush=True)
        named = self._loaded.get((hop.model, hop.revision)) or NamedModel(hop.model, keywords)
        try:
            model = named.for_pair(hop.source, hop.written or hop.target)
        except OSError as error:
            if error.errno is not None:  # The disk's fault, which has its own exit code.
                raise
            raise OSError(f"Cannot load the default model {choice}. {error}") from error
        self._loaded[hop.model, hop.revision] = named
        return model


_SENTENCES = ["The hotel has 48 rooms.", "She was born in 1987.", "We waited for 25 minutes."]
_DATES = date(1987, 3, 24), date(2005, 10, 17), date(2016, 6, 29)
_LONGEST, _LEEWAY = 4, 40  # times its source's length, and characters beyond that


def _is_broken(model: TranslationModel, source: str) -> bool:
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
