"""transformers' three steps for text-to-text, for callers that override them or call them."""

import enum
from collections.abc import Iterator, Mapping, Sequence
from contextvars import ContextVar
from itertools import groupby
from typing import Any

import torch
import transformers
from torch.nn.utils.rnn import pad_sequence

from accel_pipelines.common.tasks import Task
from accel_pipelines.dropin.pipelines.base import FORWARD_STEPS, Pipeline
from accel_pipelines.dropin.pipelines.records import Record, padded, records
from accel_pipelines.engine.request import Hypothesis, token_list
from accel_pipelines.translate.on_engine.inputs import (
    LARGEST_WINDOW,
    TOKEN_INPUTS,
    items_of,
    sized_like,
    unpadded,
    windows,
)
from accel_pipelines.translate.on_engine.options import (
    BASE_KEYWORDS,
    DIRECTION_KEYWORDS,
    INPUT_KEYWORDS,
    LANGUAGE_KEYWORDS,
    OUTPUT_KEYWORDS,
    Options,
    check_keywords,
)
from accel_pipelines.translate.on_engine.resolved_options import ResolvedOptions
from accel_pipelines.translate.on_engine.settings import with_stop_token

OTHER_STEPS = (
    "_sanitize_parameters", "preprocess", "_parse_and_tokenize", "check_inputs", "postprocess",
    "run_single", "get_iterator",
)  # fmt: skip
_FOR_POSTPROCESS = ("return_type", "clean_up_tokenization_spaces")
_FORCED, _SCORES = "forced_bos_token_id", "hypothesis_scores"
# `_parse_and_tokenize` has no place for them.
_preprocess_keywords: ContextVar[Options | None] = ContextVar("preprocess_keywords", default=None)

try:
    from transformers.pipelines.text2text_generation import ReturnType
except ImportError:
    ReturnType = enum.Enum("ReturnType", {"TENSORS": 0, "TEXT": 1})  # type: ignore[no-redef]


class TextToTextSteps(Pipeline):
    """What passes between the steps has 4.57's keys and shapes, and `generate` takes it."""

    return_name: str
    _is_built = _was_given_a_prompt = False
    _parsed_task: Task

    def _resolved_call(self, keywords: Options, complete: bool = True) -> ResolvedOptions:
        raise NotImplementedError

    def _source_tokens(
        self, inputs: Sequence[Any], resolved: ResolvedOptions, first_index: int
    ) -> list[list[int]]:
        raise NotImplementedError

    def _hypotheses_for(
        self, sources: Sequence[Sequence[int]], resolved: ResolvedOptions, first_index: int
    ) -> list[list[Hypothesis]]:
        raise NotImplementedError

    def _sanitize_parameters(self, **keywords: Any) -> tuple[Options, Options, Options]:
        """A step that is not overridden also learns what the other one is told of the target."""
        owns_forward = not self._overridden(*FORWARD_STEPS)
        if owns_forward and not self._overridden("_sanitize_parameters"):
            check_keywords(self._parsed_task, keywords, building=True)
        given = {name: value for name, value in keywords.items() if value is not None}
        if not self._is_built and "prompt" in given:
            self._was_given_a_prompt = True
        for_before = INPUT_KEYWORDS | (set() if self._overridden("preprocess") else {_FORCED})
        before = {name: value for name, value in given.items() if name in for_before}
        elsewhere = BASE_KEYWORDS | INPUT_KEYWORDS | (OUTPUT_KEYWORDS - {"return_scores"})
        during = {name: value for name, value in keywords.items() if name not in elsewhere}
        if owns_forward and self._is_built:
            during |= {name: value for name, value in given.items() if name in DIRECTION_KEYWORDS}
        after = {name: given[name] for name in _FOR_POSTPROCESS if name in given}
        if "return_tensors" in given:
            after.setdefault(
                "return_type", ReturnType["TENSORS" if given["return_tensors"] else "TEXT"]
            )
        return before, with_stop_token(during, self.tokenizer), after

    def preprocess(self, inputs: Any, truncation: Any = None, **keywords: Any) -> Any:
        # The constructor's own come back here, and must not override later edits.
        standing = self._preprocess_params
        own = {name: value for name, value in keywords.items() if value is not standing.get(name)}
        earlier = _preprocess_keywords.set(own)
        try:
            cutting = standing.get("truncation", False) if truncation is None else truncation
            return self._parse_and_tokenize(inputs, truncation=cutting)
        finally:
            _preprocess_keywords.reset(earlier)

    def _parse_and_tokenize(self, inputs: Any, truncation: Any = False) -> Any:
        keywords = {**(_preprocess_keywords.get() or {}), "truncation": truncation}
        resolved = self._resolved_call(keywords)
        sources = self._source_tokens(inputs if isinstance(inputs, list) else [inputs], resolved, 0)
        rows = list(map(torch.tensor, sources))
        given = {name: keywords[name] for name in keywords if name not in INPUT_KEYWORDS}
        if resolved.direction.forced_token is not None:
            given[_FORCED] = resolved.direction.forced_token
        side = "right" if self._checkpoint.config.is_encoder_decoder else "left"
        tokens = pad_sequence(rows, True, resolved.settings.get("pad_token_id") or 0, side)
        mask = pad_sequence(list(map(torch.ones_like, rows)), True, 0, side)
        return transformers.BatchEncoding({"input_ids": tokens, "attention_mask": mask, **given})

    def check_inputs(self, input_length: int, min_length: int, max_length: int) -> bool:
        return True

    def _forward(self, model_inputs: Mapping[str, Any], **keywords: Any) -> dict[str, Any]:
        return self._forward_together([model_inputs], keywords, 0)[0]

    def _forward_together(
        self, batches: Sequence[Mapping[str, Any]], keywords: Options, first_index: int
    ) -> list[dict[str, Any]]:
        """For batches that have the same `_keywords_in` them."""
        keywords = {**_keywords_in(batches[0]), **keywords}
        check_keywords(self._parsed_task, keywords)
        if _FORCED in batches[0]:  # The languages have done their work.
            keywords = {name: keywords[name] for name in keywords if name not in LANGUAGE_KEYWORDS}
        resolved = self._resolved_call(keywords)
        config = self.generation_config
        limits = [
            resolved.settings.get(n, getattr(config, n)) for n in ("min_length", "max_length")
        ]
        sources = []
        for batch in batches:
            tokens = batch["input_ids"]
            self.check_inputs(tokens.shape[1], *limits)
            sources += unpadded(tokens, batch.get("attention_mask"))
        found, outputs = iter(self._hypotheses_for(sources, resolved, first_index)), []
        for batch in batches:
            groups = [next(found) for _ in batch["input_ids"]]
            rows = padded([each.tokens for group in groups for each in group], resolved.settings)
            outputs.append({"output_ids": rows.view(len(groups), len(groups[0]), -1)})
            if resolved.options.get("return_scores"):
                scores = [[each.score for each in group] for group in groups]
                outputs[-1][_SCORES] = torch.tensor(scores, dtype=torch.float64)
        return outputs

    def postprocess(
        self,
        model_outputs: Mapping[str, Any],
        return_type: Any = None,
        clean_up_tokenization_spaces: bool | None = None,
        **keywords: Any,
    ) -> list[Record]:
        rows = list(map(token_list, model_outputs["output_ids"][0]))
        given = zip(_FOR_POSTPROCESS, (return_type, clean_up_tokenization_spaces), strict=True)
        standing = {} if "return_tensors" in keywords else self._postprocess_params
        shape = {**standing, **{name: value for name, value in given if value is not None}}
        shape |= {"return_scores": _SCORES in model_outputs, **keywords}
        scores = model_outputs.get(_SCORES, torch.full([1, len(rows)], torch.nan))[0]
        found = list(map(Hypothesis, rows, scores.tolist()))
        return self._records(found, {}, shape)

    def _records(
        self, hypotheses: Sequence[Hypothesis], settings: Options, shape: Options
    ) -> list[Record]:
        return records(hypotheses, self.return_name, self.tokenizer, settings, shape)

    def get_iterator(
        self,
        inputs: Any,
        num_workers: int,
        batch_size: int,
        before: Options,
        during: Options,
        after: Options,
    ) -> Any:
        """Inputs share the engine's batches where they can."""
        if self._needs_transformers_order():
            return super().get_iterator(inputs, num_workers, batch_size, before, during, after)
        capped = {**during, "batch_size": batch_size} if batch_size > 1 else during

        def results() -> Iterator[Any]:
            prepared, done = (self.preprocess(each, **before) for each in items_of(inputs)), 0
            for window in windows(prepared, LARGEST_WINDOW if isinstance(inputs, list) else 1):
                for _, batches in groupby(window, _grouping):
                    for outputs in self._forward_together(list(batches), capped, done):
                        done += 1
                        yield self.postprocess(outputs, **after)

        return sized_like(inputs, results())


def _keywords_in(batch: Mapping[str, Any]) -> dict[str, Any]:
    keywords = {name: value for name, value in batch.items() if name not in TOKEN_INPUTS}
    if isinstance(forced := keywords.get(_FORCED), list) and len(set(forced)) == 1:
        keywords[_FORCED] = forced[0]  # transformers collates it into one for each row.
    return keywords


def _grouping(batch: Mapping[str, Any]) -> object:
    keywords = _keywords_in(batch).items()
    return {name: value if isinstance(value, int) else id(value) for name, value in keywords}
