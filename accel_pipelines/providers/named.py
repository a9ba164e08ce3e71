"""Where a job gets the model for a pair of languages: from its pipeline, or from the defaults."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from accel_pipelines.dropin.pipelines.translation import sentence_model
from accel_pipelines.languages.codes import LANGUAGE_FIELD, same_variety
from accel_pipelines.languages.defaults import ENGLISH, Hop
from accel_pipelines.providers.defaults import DefaultModels
from accel_pipelines.translate.language_choice import LanguageChoice
from accel_pipelines.translate.model import TranslationModel
from accel_pipelines.translate.provider import Provider


def check_languages(
    languages: LanguageChoice, check: Callable[[str | None, str | None], str | None]
) -> tuple[str | None, str | None]:
    """`check` refuses a pair, or gives its target. Returns the first pair that a model has."""
    pairs: list[tuple[str | None, str | None]] = []
    targets: Sequence[str | None] = languages.targets
    for target in targets or [None]:
        source = None if languages.detects else languages.source
        if len(languages.targets) > 1 and source and target and same_variety(source, target):
            continue
        if languages.detects:  # Some models need a source, and others have only their own.
            with suppress(ValueError):
                pairs.append((ENGLISH, check(ENGLISH, target)))
                continue
        pairs.append((source, check(source, target)))
    return pairs[0] if pairs else (None, None)


class OwnPipeline:
    chooses = False

    def __init__(self, pipe: Any, keywords: Mapping[str, Any]) -> None:
        self._pipe, self._keywords = pipe, keywords
        self._models: dict[Hop, TranslationModel] = {}

    def check(self, languages: LanguageChoice) -> str | None:
        return check_languages(languages, lambda *pair: self.open(*self.hops(*pair)).target_name)[1]

    def hops(self, source: str | None, target: str | None) -> list[Hop]:
        self.open(hop := Hop("", source or "", target or ""))
        return [hop]

    def open(self, hop: Hop) -> TranslationModel:
        if hop not in self._models:
            named = {"src_lang": hop.source, "tgt_lang": hop.target}
            languages = {keyword: code for keyword, code in named.items() if code}
            self._models[hop] = sentence_model(self._pipe, {**self._keywords, **languages})
        return self._models[hop]


def from_call(
    pipe: Any, keywords: Mapping[str, Any], announces: bool, names: str = ""
) -> tuple[Provider, LanguageChoice]:
    """For the arguments of a public function. `names` are those of its outputs."""
    others = dict(keywords)
    source, targets = others.pop("src_lang", None), others.pop("tgt_lang", None)
    if pipe is None:
        return DefaultModels(others, announces), LanguageChoice.of(source, targets, False)
    provider, languages = OwnPipeline(pipe, others), LanguageChoice.of(source, targets, True)
    if not languages.targets and (languages.detects or LANGUAGE_FIELD in names):
        own = provider.check(languages)
        languages = replace(languages, targets=[own] if own else [])
    return provider, languages
