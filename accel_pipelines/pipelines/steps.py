"""transformers' three steps for text-to-text, for callers that override them or call them."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any

import torch
import transformers
from torch.nn.utils.rnn import pad_sequence

from accel_pipelines.common.tasks import Task
from accel_pipelines.engine.request import Hypothesis
from accel_pipelines.pipelines.base import FORWARD_STEPS, Pipeline
from accel_pipelines.pipelines.call import Call
from accel_pipelines.pipelines.inputs import LARGEST_WINDOW, LazyResults, items_of, windows
from accel_pipelines.pipelines.options import (
    INPUT_KEYWORDS,
    OUTPUT_KEYWORDS,
    Options,
    check_keywords,
)
from accel_pipelines.pipelines.outputs import Record, padded, records
from accel_pipelines.pipelines.settings import with_stop_token

OTHER_STEPS = (
    "_sanitize_parameters", "preprocess", "_parse_and_tokenize", "check_inputs", "postprocess",
    "run_single", "get_iterator",
)  # fmt: skip
_TOKENS = ("input_ids", "attention_mask", "token_type_ids")


class TextToTextSteps(Pipeline):
    """What passes between the steps has 4.57's keys and shapes, and `generate` takes it."""

    return_name: str
    _task: Task

    def _prepare(self, keywords: Options, complete: bool = True) -> Call:
        raise NotImplementedError

    def _encode(self, inputs: Sequence[Any], call: Call, first_index: int) -> list[list[int]]:
        raise NotImplementedError

    def _generate(
        self, sources: Sequence[Sequence[int]], call: Call, first_index: int
    ) -> list[list[Hypothesis]]:
        raise NotImplementedError

    def _sanitize_parameters(self, **keywords: Any) -> tuple[Options, Options, Options]:
        check_keywords(self._task, keywords)
        given = {name: value for name, value in keywords.items() if value is not None}
        before = {name: value for name, value in given.items() if name in INPUT_KEYWORDS}
        after = {name: value for name, value in given.items() if name in OUTPUT_KEYWORDS}
        others = keywords.keys() - INPUT_KEYWORDS - (OUTPUT_KEYWORDS - {"return_scores"})
        during = with_stop_token({name: keywords[name] for name in sorted(others)}, self.tokenizer)
        return before, during, after

    def preprocess(self, inputs: Any, truncation: Any = None, **keywords: Any) -> Any:
        if self._overridden("_parse_and_tokenize"):
            return self._parse_and_tokenize(inputs, truncation=truncation or False)
        cutting = {} if truncation is None else {"truncation": truncation}
        return self._model_inputs(inputs, {**keywords, **cutting})

    def _parse_and_tokenize(self, inputs: Any, truncation: Any = False) -> Any:
        return self._model_inputs(inputs, {"truncation": truncation})

    def _model_inputs(self, inputs: Any, keywords: Options) -> Any:
        call = self._prepare(keywords)
        sources = self._encode(inputs if isinstance(inputs, list) else [inputs], call, 0)
        rows = list(map(torch.tensor, sources))
        given = {name: keywords[name] for name in keywords if name not in INPUT_KEYWORDS}
        if call.direction.forced_token is not None:
            given["forced_bos_token_id"] = call.direction.forced_token
        tokens = pad_sequence(rows, True, call.settings.get("pad_token_id") or 0)
        mask = pad_sequence(list(map(torch.ones_like, rows)), True)
        return transformers.BatchEncoding({"input_ids": tokens, "attention_mask": mask, **given})

    def check_inputs(self, input_length: int, min_length: int, max_length: int) -> bool:
        return True

    def _forward(self, model_inputs: Mapping[str, Any], **keywords: Any) -> dict[str, Any]:
        return self._forward_together([model_inputs], keywords, 0)[0]

    def _forward_together(
        self, batches: Sequence[Mapping[str, Any]], keywords: Options, first_index: int
    ) -> list[dict[str, Any]]:
        """For batches that have the same `_keywords_in` them."""
        call = self._prepare({**_keywords_in(batches[0]), **keywords})
        config = self.generation_config
        limits = [call.settings.get(n, getattr(config, n)) for n in ("min_length", "max_length")]
        sources = []
        for batch in batches:
            tokens = batch["input_ids"]
            self.check_inputs(tokens.shape[1], *limits)
            mask = batch.get("attention_mask", torch.ones_like(tokens))
            sources += [row[real.bool()].tolist() for row, real in zip(tokens, mask, strict=True)]
        found, outputs = iter(self._generate(sources, call, first_index)), []
        for batch in batches:
            groups = [next(found) for _ in batch["input_ids"]]
            rows = padded([each for group in groups for each in group], call.settings)
            outputs.append({"output_ids": rows.view(len(groups), len(groups[0]), -1)})
            if call.options.get("return_scores"):
                scores = [[each.score for each in group] for group in groups]
                outputs[-1]["scores"] = torch.tensor(scores, dtype=torch.float64)
        return outputs

    def postprocess(self, model_outputs: Mapping[str, Any], **keywords: Any) -> list[Record]:
        rows, shape = model_outputs["output_ids"][0], {**self._postprocess_params, **keywords}
        scores = model_outputs.get("scores", torch.full([1, len(rows)], torch.nan))[0]
        found = list(map(Hypothesis, rows.tolist(), scores.tolist()))
        return records(found, self.return_name, self.tokenizer, {}, shape)

    def get_iterator(
        self,
        inputs: Any,
        num_workers: int,
        batch_size: int,
        before: Options,
        during: Options,
        after: Options,
    ) -> Any:
        """Inputs still share the engine's batches, unless the middle step is the caller's."""
        if self._overridden(*FORWARD_STEPS):
            return super().get_iterator(inputs, num_workers, batch_size, before, during, after)
        capped = {**during, "batch_size": batch_size} if batch_size > 1 else during

        def results() -> Iterator[Any]:
            prepared, done = (self.preprocess(each, **before) for each in items_of(inputs)), 0
            for window in windows(prepared, LARGEST_WINDOW if isinstance(inputs, list) else 1):
                for _, batches in groupby(window, _grouping):
                    for outputs in self._forward_together(list(batches), capped, done):
                        done += 1
                        yield self.postprocess(outputs, **after)

        return LazyResults(results(), len(inputs)) if hasattr(inputs, "__len__") else results()


def _keywords_in(batch: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in batch.items() if name not in _TOKENS}


def _grouping(batch: Mapping[str, Any]) -> object:
    keywords = _keywords_in(batch).items()
    return {name: value if isinstance(value, int) else id(value) for name, value in keywords}
