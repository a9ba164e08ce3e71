"""Adds up a model's options, an export's and the caller's, and finds what its languages need.

`layers` are the caller's keywords, the weakest first. `prefix` is one that replaces the model's.
"""

import warnings
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from accel_pipelines.common.tasks import TRANSLATION, Task
from accel_pipelines.engine.request import token_list
from accel_pipelines.languages.codes import fitting
from accel_pipelines.translate.on_engine.inputs import TOKENIZER_LOCK
from accel_pipelines.translate.on_engine.interfaces import ModelConfigs
from accel_pipelines.translate.on_engine.options import (
    LANGUAGE_KEYWORDS,
    Options,
    check_keywords,
    overlay,
)
from accel_pipelines.translate.on_engine.resolved_options import ResolvedOptions
from accel_pipelines.translate.on_engine.settings import after_a_prompt, call_settings
from accel_pipelines.translate.prompts.direction import Direction, LanguageRequest
from accel_pipelines.translate.prompts.pairs import pairs_among
from accel_pipelines.translate.prompts.schemes import Languages, languages_of
from accel_pipelines.translate.prompts.templates import check_template
from accel_pipelines.weights.manifest import Manifest

_TARGET_KEYWORDS = ("tgt_lang", "forced_bos_token_id")
_FIXED_FOR_JOBS = {"num_return_sequences": 1, "truncation": False}
_NOT_FOR_JOBS = {*_FIXED_FOR_JOBS, "return_tensors", "return_type", "return_scores"}


class OptionResolver:
    def __init__(self, task: Task, model: ModelConfigs, tokenizer: Any) -> None:
        self._task, self._model, self._tokenizer = task, model, tokenizer

    def constructor_layer(self, options: Options) -> Options:
        return options

    def merged(self, layers: Sequence[Options]) -> dict[str, Any]:
        return overlay(*layers)

    def direct(self, layers: Sequence[Options], prefix: str | None, complete: bool) -> Direction:
        declared = getattr(self._model.config, "task_specific_params", None) or {}
        return Direction(task_params=declared.get(self._task.name, {}))

    def resolved(
        self,
        layers: Sequence[Options],
        keywords: Options,
        prefix: str | None = None,
        first_prefix: str | None = None,
        complete: bool = True,
    ) -> ResolvedOptions:
        """`keywords` are a call's. Unless `complete`, a language may still be missing."""
        layers, config = [*layers, keywords], self._model.config
        direction = self.direct(layers, prefix, complete)
        settings = call_settings(self._model, self._tokenizer, direction.task_params, layers)
        if direction.forced_token is not None:
            settings["forced_bos_token_id"] = direction.forced_token
        if (instruction := direction.instruction) is not None:
            if not config.is_encoder_decoder:
                settings = after_a_prompt(settings, instruction.end_tokens)
        elif prefix is None or (keywords.get("tgt_lang") and "prefix" in direction.task_params):
            # A pipeline of 4.57's on the same model takes the prefix out of its config.
            first = None if LANGUAGE_KEYWORDS & keywords.keys() else first_prefix
            prefix = direction.task_params.get("prefix", getattr(config, "prefix", None) or first)
        return ResolvedOptions(overlay(*layers), direction, prefix or "", settings)


class PairResolver(OptionResolver):
    """For translation."""

    @cached_property
    def _languages(self) -> Languages:
        return languages_of(self._task, self._model.config, self._tokenizer)

    def constructor_layer(self, options: Options) -> Options:
        """The constructor's options, with the languages of the task's name."""
        options = dict(options)
        for keyword, named in (
            ("src_lang", self._task.source),
            ("tgt_lang", self._task.target),
        ):
            given = options.get(keyword)
            if named and given and not (fitting(named, [given]) or fitting(given, [named])):
                raise ValueError(
                    f"{keyword}={given!r} conflicts with the task {self._task.name!r}."
                )
            options[keyword] = given or named
        return options

    def merged(self, layers: Sequence[Options]) -> dict[str, Any]:
        """Where the forced token is a language, either way to name a target replaces the other."""
        merged: dict[str, Any] = {}
        for layer in layers:
            stated = {
                name: value
                for name, value in layer.items()
                if value is not None or name not in LANGUAGE_KEYWORDS
            }
            names_target = any(layer.get(name) is not None for name in _TARGET_KEYWORDS)
            if names_target and merged.keys() & _TARGET_KEYWORDS and self._languages.forces_target:
                merged = {name: merged[name] for name in merged if name not in _TARGET_KEYWORDS}
            merged = overlay(merged, stated)
        return merged

    def direct(self, layers: Sequence[Options], prefix: str | None, complete: bool) -> Direction:
        wanted = self._wanted(layers, prefix)
        with TOKENIZER_LOCK:  # Another thread's call may have set the tokenizer's language.
            return self._languages.direct(wanted, complete)

    def for_sentences(
        self,
        layers: Sequence[Options],
        keywords: Options,
        prefix: str | None,
        first_prefix: str | None,
    ) -> ResolvedOptions:
        check_keywords(self._task, keywords)
        check_job_keywords(keywords)
        return self.resolved(layers, {**keywords, **_FIXED_FOR_JOBS}, prefix, first_prefix)

    def pairs(
        self,
        layers: Sequence[Options],
        prefix: str | None,
        sources: Sequence[str],
        targets: Sequence[str],
    ) -> list[tuple[str, str]]:
        with TOKENIZER_LOCK:
            return pairs_among(self._languages, self._wanted(layers, prefix), sources, targets)

    def _wanted(self, layers: Sequence[Options], prefix: str | None) -> LanguageRequest:
        options, model = self.merged(layers), self._model
        forced, configured = options.get("forced_bos_token_id"), model.forced_first_token
        passed = getattr(options.get("generation_config"), "forced_bos_token_id", None)
        if forced is None and passed != configured:
            forced = passed
        start = options.get("decoder_start_token_id")
        return LanguageRequest(
            options.get("src_lang"),
            options.get("tgt_lang"),
            None if forced is None else token_list(forced)[0],
            configured,
            model.generation_config.decoder_start_token_id if start is None else start,
            own_prefix=prefix is not None,
            prompt=options.get("prompt"),
        )


def check_job_keywords(keywords: Options) -> None:
    if given := sorted(_NOT_FOR_JOBS & keywords.keys()):
        raise ValueError(f"{given[0]} has no use here: each text gets one whole translation.")


def starting_prefix(first: str | None, export: Manifest | None, options: Options) -> str | None:
    """An export's own, unless the constructor's `options` name other languages."""
    if export is None or export.prefix is None:
        return first
    agrees = all(options.get(n) in (None, export.options.get(n)) for n in LANGUAGE_KEYWORDS)
    return export.prefix if agrees else first


def edited_prefix(prefix: str | None, first: str | None) -> str | None:
    return None if prefix == first else prefix or ""


def checked_target(
    parts: tuple[Any, Any, Any] | None,
    export: Manifest | None,
    source: str | None,
    target: str | None,
    prompt: str | None,
) -> str | None:
    """The target that a model will have, by its config, generation config and tokenizer alone.

    A wrong or missing language is an error. Without `parts`, only the prompt is checked.
    """
    stored = export.options if export else {}
    source, target = source or stored.get("src_lang"), target or stored.get("tgt_lang")
    if (prompt := prompt or stored.get("prompt")) is not None:
        check_template(prompt)
    if parts is None:
        return target
    config, generation, tokenizer = parts
    wanted = LanguageRequest(
        source,
        target,
        None if target else stored.get("forced_bos_token_id"),
        getattr(generation, "forced_bos_token_id", None),
        getattr(generation, "decoder_start_token_id", None),
        own_prefix=export is not None and export.prefix is not None,
        may_guess=False,
        prompt=prompt,
    )
    with warnings.catch_warnings(), TOKENIZER_LOCK:  # The model gives the same warnings.
        warnings.simplefilter("ignore")
        direction = languages_of(Task.parse(TRANSLATION), config, tokenizer).direct(wanted, True)
    return target or direction.pair[1]
