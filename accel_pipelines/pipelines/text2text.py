"""The text2text-generation and summarization pipelines, and the base of translation."""

import copy
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
import transformers

from accel_pipelines.accelerators.report import Acceleration
from accel_pipelines.accelerators.runner_protocols import GenerationRunner
from accel_pipelines.common.compat import generation_defaults, pipeline_base_arguments
from accel_pipelines.common.tasks import Task
from accel_pipelines.engine.request import GenerationRequest, Hypothesis
from accel_pipelines.languages.schemes import Direction
from accel_pipelines.loading.checkpoint import Checkpoint
from accel_pipelines.loading.manifest import Manifest
from accel_pipelines.loading.seq2seq import check_model_kind
from accel_pipelines.pipelines.call import Call
from accel_pipelines.pipelines.export import storable, write_export
from accel_pipelines.pipelines.inputs import (
    LazyResults,
    check_collection,
    items_of,
    windows,
)
from accel_pipelines.pipelines.options import (
    BASE_KEYWORDS,
    INPUT_KEYWORDS,
    LANGUAGE_KEYWORDS,
    OUTPUT_KEYWORDS,
    Options,
    check_keywords,
    overlay,
)
from accel_pipelines.pipelines.outputs import Record, padded, records, warn_if_cut
from accel_pipelines.pipelines.settings import as_generation_config, call_settings


class Text2TextGenerationPipeline(transformers.Pipeline):
    """Built by `accel_pipelines.pipeline`. docs/reference.md lists the keywords of a call."""

    return_name = "generated"
    _is_built = False

    def __init__(
        self,
        task: Task,
        checkpoint: Checkpoint,
        runner: GenerationRunner,
        export: Manifest | None,
        tokenizer: Any,
        **options: Any,
    ) -> None:
        self._task, self._checkpoint, self._runner = task, checkpoint, runner
        base = {name: options.pop(name) for name in BASE_KEYWORDS & options.keys()}
        super().__init__(self.model, tokenizer, task=task.name, **base, **pipeline_base_arguments())
        self._is_built = True
        if isinstance(assistant := options.get("assistant_model"), str):
            helper = transformers.AutoModelForSeq2SeqLM.from_pretrained(assistant)
            options["assistant_model"] = helper.to(self.device)
        if export is not None and Task.parse(export.task).kind != task.kind:
            export = None
        self._options: list[Options] = [export.options if export else {}, self._own(options)]

        self.prefix = self._first_prefix = None
        self.generation_config = self._first_config = as_generation_config({})
        call = self._prepare({}, complete=False)
        # Callers may edit these two, and what then differs from the first state counts.
        self._first_prefix = call.prefix or None
        self.prefix = self._first_prefix
        if export and export.prefix is not None:
            languages = {name: self._options[1].get(name) for name in LANGUAGE_KEYWORDS}
            if all(code in (None, export.options.get(name)) for name, code in languages.items()):
                self.prefix = export.prefix
        self.generation_config = as_generation_config(call.settings)
        self._first_config = copy.deepcopy(self.generation_config)
        runner.start(call.settings)

    @property
    def model(self) -> Any:
        """The ordinary transformers model, loaded on first need."""
        if not self._is_built:  # The base class asks, for the device.
            return self._checkpoint.model_or_placeholder
        return self._checkpoint.hand_out()

    @model.setter
    def model(self, model: Any) -> None:
        if self._is_built:  # The base class assigns what we gave it.
            check_model_kind(self._task, model)
            self._checkpoint.replace(model)

    @property
    def dtype(self) -> torch.dtype:
        return self._checkpoint.dtype

    @property
    def acceleration(self) -> Acceleration:
        return self._runner.acceleration

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._checkpoint.config.name_or_path}, {self.acceleration})"

    def __call__(self, inputs: Any, **keywords: Any) -> Any:
        """A string gives its records, a list a list, and an iterator or a dataset an iterator."""
        check_keywords(self._task, keywords)
        call = self._prepare(keywords)
        self.call_count += 1
        if isinstance(inputs, str):
            return self._run([inputs], call)[0]
        if isinstance(inputs, torch.utils.data.Dataset):
            return self._stream_dataset(inputs, call)
        check_collection(inputs)
        if not hasattr(inputs, "__len__"):
            return self._stream(inputs, call)
        results = self._run(list(inputs), call)
        return [each[0] for each in results] if all(len(each) == 1 for each in results) else results

    def export(self, folder: str | os.PathLike[str]) -> None:
        """Write a folder that `pipeline(task, model=folder)` loads, with TorchScript modules."""
        options, prefix = storable(self._exported_options()), self._edited_prefix()
        manifest = Manifest(
            self.task, self.acceleration.precision, options, prefix, bool(self._runner.shortlist)
        )
        write_export(Path(folder), manifest, self._checkpoint, self.tokenizer, self._runner)

    def save_pretrained(
        self, save_directory: str | os.PathLike[str], safe_serialization: bool = True, **kwargs: Any
    ) -> None:
        os.makedirs(save_directory, exist_ok=True)
        self._checkpoint.save(save_directory, safe_serialization=safe_serialization, **kwargs)
        self.tokenizer.save_pretrained(save_directory, **kwargs)

    def _exported_options(self) -> dict[str, Any]:
        options = self._merged([*self._options, self._edits()])
        if options.pop("generation_config", None) is not None:
            return {**self._prepare({}, complete=False).settings, **options}
        return options

    def _own(self, options: Options) -> Options:
        return options

    def _merged(self, layers: Sequence[Options]) -> dict[str, Any]:
        return overlay(*layers)

    def _direct(self, layers: Sequence[Options], complete: bool) -> Direction:
        declared = getattr(self._checkpoint.config, "task_specific_params", None) or {}
        return Direction(task_params=declared.get(self.task, {}))

    def _edits(self) -> Options:
        values = {name: getattr(self.generation_config, name) for name in generation_defaults()}
        return {
            name: value
            for name, value in values.items()
            if repr(value) != repr(getattr(self._first_config, name))
        }

    def _edited_prefix(self) -> str | None:
        return None if self.prefix == self._first_prefix else self.prefix or ""

    def _prepare(self, keywords: Options, complete: bool = True) -> Call:
        layers = [*self._options, self._edits(), keywords]
        direction = self._direct(layers, complete)
        settings = call_settings(self._checkpoint, self.tokenizer, direction.task_params, layers)
        if direction.forced_token is not None:
            settings["forced_bos_token_id"] = direction.forced_token
        prefix = self._edited_prefix()
        if prefix is None or (keywords.get("tgt_lang") and "prefix" in direction.task_params):
            on_config = getattr(self._checkpoint.config, "prefix", None)
            prefix = direction.task_params.get("prefix", on_config)
        return Call(overlay(*layers), direction, prefix or "", settings)

    def _encode(self, inputs: Sequence[Any], call: Call, first_index: int) -> list[list[int]]:
        return call.encode(inputs, self.tokenizer, self._checkpoint.config, first_index)

    def _generate(
        self, sources: Sequence[Sequence[int]], call: Call, first_index: int
    ) -> list[list[Hypothesis]]:
        with_scores = bool(call.options.get("return_scores"))
        job = GenerationRequest(sources, call.settings, with_scores, call.options.get("batch_size"))
        found = self._runner.generate(job) if sources else []
        warn_if_cut(found, call.settings, first_index)
        return found

    def _answer(
        self, sources: Sequence[Sequence[int]], call: Call, first_index: int
    ) -> list[list[Record]]:
        return [
            records(hypotheses, self.return_name, self.tokenizer, call.settings, call.options)
            for hypotheses in self._generate(sources, call, first_index)
        ]

    def _run(self, inputs: Sequence[Any], call: Call) -> list[list[Record]]:
        return self._answer(self._encode(inputs, call, 0), call, 0)

    def _stream(self, inputs: Iterable[Any], call: Call) -> Iterator[list[Record]]:
        """Every result before a bad input arrives, and then the error."""
        encoded = (self._encode([text], call, index)[0] for index, text in enumerate(inputs))
        done = 0
        for sources in windows(encoded):
            yield from self._answer(sources, call, done)
            done += len(sources)

    def _stream_dataset(self, dataset: Any, call: Call) -> Iterator[list[Record]]:
        results = self._stream(items_of(dataset), call)
        return LazyResults(results, len(dataset)) if hasattr(dataset, "__len__") else results

    # transformers' three steps for one input, for callers that take them by hand.

    def _sanitize_parameters(self, **keywords: Any) -> tuple[Options, Options, Options]:
        before = {name: keywords[name] for name in keywords.keys() & INPUT_KEYWORDS}
        after = {name: keywords[name] for name in keywords.keys() & OUTPUT_KEYWORDS}
        return before, keywords, after

    def preprocess(self, input_: Any, **keywords: Any) -> dict[str, Any]:
        tokens = torch.tensor(self._encode([input_], self._prepare(keywords), 0))
        return {"input_ids": tokens, "attention_mask": torch.ones_like(tokens), "given": keywords}

    def _forward(self, input_tensors: Mapping[str, Any], **keywords: Any) -> dict[str, Any]:
        call = self._prepare({**input_tensors.get("given", {}), **keywords})
        [found] = self._generate(input_tensors["input_ids"].tolist(), call, 0)
        return {
            "output_ids": padded(found, call.settings)[None],
            "scores": [h.score for h in found],
        }

    def postprocess(self, model_outputs: Mapping[str, Any], **keywords: Any) -> list[Record]:
        found = map(Hypothesis, model_outputs["output_ids"][0].tolist(), model_outputs["scores"])
        shape = overlay(*self._options, keywords)
        return records(list(found), self.return_name, self.tokenizer, {}, shape)


class SummarizationPipeline(Text2TextGenerationPipeline):
    return_name = "summary"
