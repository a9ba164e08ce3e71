"""One model with all its pairs of languages: a caller's own pipeline, or one that is named."""

import os
from collections.abc import Mapping, Sequence
from functools import cache, cached_property, partial
from typing import Any

from accel_pipelines.common.tasks import ANY_PAIR, TRANSLATION, Task
from accel_pipelines.languages.defaults import check_quality
from accel_pipelines.providers.light import LightModel, language_keywords
from accel_pipelines.translate.model import ModelWithPairs, TranslationModel


def model_from(given: Any, keywords: Mapping[str, Any]) -> ModelWithPairs:
    """For a public function's first argument."""
    keywords = dict(keywords)
    check_quality(keywords.pop("quality", None), has_model=True)
    if (endpoint := keywords.pop("endpoint", None)) is not None:
        from accel_pipelines.translate.on_endpoint.remote_model import RemoteModel  # with urllib3

        return RemoteModel(endpoint, given, keywords)
    if isinstance(given, str | os.PathLike):
        return NamedModel(os.fspath(given), keywords)
    if not isinstance(given, ModelWithPairs):
        return OwnPipeline(given, keywords)
    if keywords:
        raise TypeError(f"Only a pipeline or a model's name takes {', '.join(keywords)}.")
    return given


class OwnPipeline:
    def __init__(self, pipe: Any, keywords: Mapping[str, Any]) -> None:
        """`keywords` are those of a call."""
        self._pipe, self._keywords = pipe, keywords

    def check(self, source: str | None, target: str | None) -> str | None:
        return self.for_pair(source, target).target_name

    def for_pair(self, source: str | None, target: str | None) -> TranslationModel:
        from accel_pipelines.dropin.pipelines.translation import sentence_model

        return sentence_model(self._pipe, {**self._keywords, **language_keywords(source, target)})

    def pairs(self, sources: Sequence[str], targets: Sequence[str]) -> list[tuple[str, str]]:
        from accel_pipelines.dropin.pipelines.translation import language_pairs

        return language_pairs(self._pipe, sources, targets)


class NamedModel:
    """A hub id or a folder. Its weights are read only once a pair is asked for."""

    def __init__(self, name: str, keywords: Mapping[str, Any]) -> None:
        """`keywords` are `pipeline`'s."""
        self._name, self._keywords = name, keywords
        self._first_pair: tuple[str | None, str | None] | None = None
        self._model: ModelWithPairs | None = None

    @cached_property
    def _light(self) -> LightModel:
        return LightModel(self._name, self._keywords)

    def check(self, source: str | None, target: str | None) -> str | None:
        if self._light.is_warm:
            found = self._light.check(source, target)
        else:
            from accel_pipelines.dropin.loading.preflight import preflight_target

            found = preflight_target(self._name, source, target, self._keywords)
        self._first_pair = self._first_pair or (source, target)
        return found

    def for_pair(self, source: str | None, target: str | None) -> TranslationModel:
        languages = language_keywords(*self._first_pair or (source, target))
        return self._loaded(TRANSLATION, languages).for_pair(source, target)

    def pairs(self, sources: Sequence[str], targets: Sequence[str]) -> list[tuple[str, str]]:
        return self._loaded(ANY_PAIR, {}).pairs(sources, targets)

    def _loaded(self, task: str, languages: Mapping[str, Any]) -> ModelWithPairs:
        if self._model is None:
            build = cache(partial(_pipeline, task, self._name, {**self._keywords, **languages}))
            is_light = self._light.start(Task.parse(task), languages, build)
            self._model = self._light if is_light else OwnPipeline(build(), {})
        return self._model


def _pipeline(task: str, name: str, keywords: Mapping[str, Any]) -> Any:
    from accel_pipelines.factory import pipeline

    return pipeline(task, name, **keywords)
