"""The provider for a call: its one model for every pair, or else the default models."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from accel_pipelines.languages.codes import LANGUAGE_FIELD, same_variety
from accel_pipelines.languages.defaults import ENGLISH, Hop
from accel_pipelines.providers.defaults import DefaultModels
from accel_pipelines.providers.opening import model_from
from accel_pipelines.translate.interfaces import LanguageChoice, Provider
from accel_pipelines.translate.model import ModelWithPairs, TranslationModel
from accel_pipelines.translate.on_engine.resolver import check_job_keywords


class OneModel:
    """Implements `Provider`."""

    chooses = False

    def __init__(
        self, model: ModelWithPairs, name: str = "the one that was passed", is_remote: bool = False
    ) -> None:
        self.is_remote = is_remote
        self._model, self.name, self._opened = model, name, dict[Hop, TranslationModel]()

    def check(self, languages: LanguageChoice) -> str | None:
        found: list[str | None] = []
        targets: Sequence[str | None] = languages.targets
        source = None if languages.detects else languages.source
        for target in targets or [None]:
            if len(targets) > 1 and source and target and same_variety(source, target):
                continue
            if languages.detects:  # Some models need a source, and others have only their own.
                with suppress(ValueError):
                    found.append(self._model.check(ENGLISH, target))
                    continue
            found.append(self._model.check(source, target))
        return found[0] if found else None

    def hops(self, source: str | None, target: str | None) -> list[Hop]:
        self.open(hop := Hop("", source or "", target or ""))
        return [hop]

    def open(self, hop: Hop) -> TranslationModel:
        if hop not in self._opened:
            self._opened[hop] = self._model.for_pair(hop.source or None, hop.target or None)
        return self._opened[hop]


def provider_for(model: Any, keywords: Mapping[str, Any], announces: bool) -> Provider:
    if model is None:
        return DefaultModels(keywords, announces)
    own = model_from(model, keywords)
    if not isinstance(model, str | os.PathLike):
        return OneModel(own)
    return OneModel(own, os.fspath(model), is_remote=keywords.get("endpoint") is not None)


def from_call(
    model: Any, keywords: Mapping[str, Any], announces: bool, names: str = ""
) -> tuple[Provider, LanguageChoice]:
    """For the arguments of a public function. `names` are those of its outputs."""
    check_job_keywords(others := dict(keywords))
    source, targets = others.pop("src_lang", None), others.pop("tgt_lang", None)
    provider = provider_for(model, others, announces)
    languages = LanguageChoice.of(source, targets, model is not None)
    if not languages.targets and (languages.detects or LANGUAGE_FIELD in names):
        own = provider.check(languages)
        languages = replace(languages, targets=[own] if own else [])
    return provider, languages
