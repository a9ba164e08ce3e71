"""transformers' own pipelines on a runner, with the arguments that version 5 dropped."""

from collections.abc import Iterable, Mapping
from typing import Any

import transformers
from torch import Tensor
from transformers.utils import ModelOutput

from accel_pipelines.dropin.pipelines.batched import AcceleratedPipeline, Batched
from accel_pipelines.errors import suggestion, warn
from accel_pipelines.translate.on_engine.options import BASE_KEYWORDS, Options

_Parameters = tuple[Options, Options, dict[str, Any]]
_FOR_LOADING = {*BASE_KEYWORDS, "dtype", "torch_dtype", "framework"}
_HINTS = {"pooling": " It gives a vector for each token, so take their mean or the first yourself."}


def _warn_of_others(pipe: Batched, keywords: Options, *known: str) -> None:
    """For a task that drops what it does not know. A subclass may have read it."""
    if not pipe._overridden("_sanitize_parameters"):
        for name in sorted(keywords.keys() - {*known, *_FOR_LOADING}):
            hint = _HINTS.get(name) or suggestion(name, known)
            warn(f"{name} has no effect on {pipe.task or 'this task'}.{hint}")


class TextClassificationPipeline(Batched, transformers.TextClassificationPipeline):
    def _sanitize_parameters(self, return_all_scores: Any = None, **keywords: Any) -> _Parameters:
        before, during, after = super()._sanitize_parameters(**keywords)
        if return_all_scores is None:
            return_all_scores = getattr(self.model.config, "return_all_scores", None)
        if return_all_scores is not None and "top_k" not in keywords:
            after["top_k"] = None if return_all_scores else 1
        return before, during, after

    def _joined(self, chunk: Mapping[str, Any], outputs: dict[str, Tensor]) -> Any:
        return ModelOutput(super()._joined({}, outputs))


class TokenClassificationPipeline(Batched, transformers.TokenClassificationPipeline):
    remedy_for_cutting = "To read all of it, pass stride= and an aggregation_strategy."

    def _sanitize_parameters(
        self, grouped_entities: Any = None, ignore_subwords: Any = None, **keywords: Any
    ) -> _Parameters:
        if grouped_entities:
            keywords["aggregation_strategy"] = "first" if ignore_subwords else "simple"
        elif grouped_entities is not None or ignore_subwords is not None:
            keywords["aggregation_strategy"] = "none"
        return super()._sanitize_parameters(**keywords)

    def _joined(self, chunk: Mapping[str, Any], outputs: dict[str, Tensor]) -> Any:
        return {"offset_mapping": None, **super()._joined(chunk, outputs)}


class ZeroShotClassificationPipeline(Batched, transformers.ZeroShotClassificationPipeline):
    remedy_for_cutting = "To classify all of it, split it."

    def __call__(self, sequences: Any, *args: Any, **keywords: Any) -> Any:  # type: ignore[override]
        return super().__call__(sequences, *args, **keywords)

    def _sanitize_parameters(self, multi_class: Any = None, **keywords: Any) -> _Parameters:
        if multi_class is not None:
            keywords["multi_label"] = multi_class
        _warn_of_others(self, keywords, "candidate_labels", "hypothesis_template", "multi_label")
        return super()._sanitize_parameters(**keywords)


class FillMaskPipeline(Batched, transformers.FillMaskPipeline):
    truncation_argument = "tokenizer_kwargs={'truncation': True}"


class FeatureExtractionPipeline(Batched, transformers.FeatureExtractionPipeline):
    def _sanitize_parameters(self, *args: Any, **keywords: Any) -> _Parameters:
        _warn_of_others(self, keywords, "truncation", "tokenize_kwargs", "return_tensors")
        return super()._sanitize_parameters(*args, **keywords)

    def _joined(self, chunk: Mapping[str, Any], outputs: dict[str, Tensor]) -> Any:
        """A copy, since a view would keep its whole batch alive."""
        return ModelOutput({name: tensor.clone() for name, tensor in outputs.items()})

    def _reads_padding(self, items: Iterable[Mapping[str, Tensor]]) -> bool:
        return not all(item["attention_mask"].all() for item in items if "attention_mask" in item)


class ImageClassificationPipeline(AcceleratedPipeline, transformers.ImageClassificationPipeline):
    def __call__(self, *args: Any, **keywords: Any) -> Any:
        self._needs_transformers_order()
        return super().__call__(*args, **keywords)

    def _forward(self, model_inputs: Mapping[str, Any]) -> Any:
        return self._runner.forward(model_inputs)
