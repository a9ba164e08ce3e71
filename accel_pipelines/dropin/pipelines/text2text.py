"""The text2text-generation and summarization pipelines, and the base of translation."""

import copy
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import torch
import transformers

from accel_pipelines.common.tasks import (
    SEQ2SEQ_TASKS,
    SUMMARIZATION,
    TEXT_TO_TEXT,
    TRANSLATION,
    Task,
)
from accel_pipelines.dropin.accelerators.config import AcceleratorConfig
from accel_pipelines.dropin.accelerators.generation_runners import DecoderRunner, Seq2SeqRunner
from accel_pipelines.dropin.hf.compat import log_ignored_lengths, pipeline_base_arguments
from accel_pipelines.dropin.loading.checkpoint import Checkpoint
from accel_pipelines.dropin.loading.language_model import usable_model
from accel_pipelines.dropin.pipelines.base import FORWARD_STEPS, dropped_class
from accel_pipelines.dropin.pipelines.export import NO_EXPORT, storable, write_export
from accel_pipelines.dropin.pipelines.records import Record
from accel_pipelines.dropin.pipelines.steps import OTHER_STEPS, TextToTextSteps
from accel_pipelines.engine.request import GenerationRequest, Hypothesis
from accel_pipelines.errors import UnsupportedError, warn
from accel_pipelines.translate.on_engine.inputs import (
    check_collection,
    items_of,
    sized_like,
    windows,
)
from accel_pipelines.translate.on_engine.options import Options, check_keywords, known_keywords
from accel_pipelines.translate.on_engine.outputs import text_of, warn_if_cut
from accel_pipelines.translate.on_engine.resolved_options import ResolvedOptions
from accel_pipelines.translate.on_engine.resolver import (
    OptionResolver,
    edited_prefix,
    starting_prefix,
)
from accel_pipelines.weights.configs import generation_defaults
from accel_pipelines.weights.manifest import Manifest

# `transformers.pipeline` hands these on to a class, though they were for loading.
_FOR_LOADING = ("dtype", "torch_dtype", "framework", "local_files_only", "_commit_hash")


class Text2TextGenerationPipeline(TextToTextSteps, dropped_class("Text2TextGenerationPipeline")):  # type: ignore[misc]
    """docs/reference/pipeline.md lists the keywords of the constructor and of a call."""

    return_name = "generated"
    _task_kind = TEXT_TO_TEXT
    _pipeline_calls_generate = False
    _default_generation_config = assistant_model = assistant_tokenizer = None
    _load_processor = _load_image_processor = _load_feature_extractor = False
    _load_tokenizer, _load_video_processor = True, False
    _runner: Seq2SeqRunner
    _loaded_export: Manifest | None = None

    @classmethod
    def _built_on(cls, runner: Seq2SeqRunner, export: Manifest | None, **arguments: Any) -> Any:
        """The factory's way in, which leaves a subclass's constructor its own signature."""
        pipe, model = cls.__new__(cls), runner.checkpoint.model_or_placeholder
        pipe._runner, pipe._held, pipe._loaded_export = runner, model, export
        pipe.__init__(model=model, **arguments)  # type: ignore[misc]
        return pipe

    def __init__(
        self, model: Any, tokenizer: Any = None, *, task: str = "", **options: Any
    ) -> None:
        self._parsed_task, export = self._task_named(task), self._loaded_export
        if tokenizer is None or isinstance(tokenizer, str):
            raise TypeError(f"{type(self).__name__} needs a loaded tokenizer. Pass tokenizer=.")
        if "_runner" not in vars(self):
            self._runner = self._runner_for(usable_model(self._parsed_task, model))
        elif model is not self._checkpoint.model_or_placeholder:
            self._replace_model(model)
        self._start_base(tokenizer, task, options)
        text_of(Hypothesis([], 0), tokenizer, {})  # Marian's first one changes its fingerprint.
        if export is not None and Task.parse(export.task).kind != self._parsed_task.kind:
            export = None
        self._option_layers = self._layers_of(options, export)
        self._first_step_options = self._step_options()

        self.prefix = self._first_prefix = None
        self.generation_config = self._first_config = _as_generation_config({})
        resolved = self._resolved_call({}, complete=False)
        # Callers may edit these two and the steps' options. What then differs counts.
        self._first_prefix = resolved.prefix or None
        self.prefix = starting_prefix(self._first_prefix, export, self._option_layers[1])
        self.generation_config = _as_generation_config(resolved.settings)
        self._first_config = copy.deepcopy(self.generation_config)
        self._runner.start(resolved.settings)

    def _start_base(self, tokenizer: Any, task: str, options: Options) -> None:
        """As in 4.57, the options that a generation config holds do not reach the steps."""
        in_config = {*generation_defaults(), "generation_config", "stop_sequence"}
        check_keywords(self._parsed_task, {n: options[n] for n in options if n in in_config})
        others = {n: options[n] for n in options if n not in in_config and n not in _FOR_LOADING}
        self._held = self._checkpoint.model_or_placeholder
        super().__init__(self._held, tokenizer, task=task, **others, **pipeline_base_arguments())
        self._held, self._is_built = None, True

    def _layers_of(self, options: Options, export: Manifest | None) -> list[Options]:
        """A subclass's defaults and the export's, and then the constructor's."""
        config = self._default_generation_config
        defaults: dict[str, Any] = self._known_options(config.to_diff_dict()) if config else {}
        own = self._known_options(options)
        if isinstance(name := own.get("assistant_model"), str):
            helper = transformers.AutoModelForSeq2SeqLM.from_pretrained(name).to(self.device)
            own["assistant_model"] = self._forward_params["assistant_model"] = helper
        self.assistant_model = own.get("assistant_model")
        stored = export.options if export else {}
        return [defaults | stored, self._resolver().constructor_layer(own)]

    def _known_options(self, options: Options) -> dict[str, Any]:
        """Without the keywords that a subclass adds."""
        known = known_keywords(self._parsed_task.kind)
        if self._overridden("_sanitize_parameters") and not self._was_given_a_prompt:
            known -= {"prompt"}  # It is the subclass's own.
        return {name: value for name, value in options.items() if name in known}

    @classmethod
    def _task_named(cls, name: str) -> Task:
        """A class that is built directly may have any name for its task, or none."""
        is_known = name in SEQ2SEQ_TASKS or name.startswith(f"{TRANSLATION}_")
        return Task(name if is_known else cls._task_kind, cls._task_kind)

    def _runner_for(self, model: Any) -> Seq2SeqRunner:
        return runner_for(self._accel_config, Checkpoint(model))

    def _replace_model(self, model: Any) -> None:
        model = usable_model(self._parsed_task, model)
        if model.config.is_encoder_decoder != self._checkpoint.config.is_encoder_decoder:
            raise ValueError(
                "An encoder-decoder and a decoder-only model cannot take each other's place. "
                f"Build a new pipeline for the {type(model).__name__}."
            )
        self._checkpoint.replace(model)

    def __call__(self, inputs: Any, *args: Any, **keywords: Any) -> Any:
        """A string gives its records, a list a list, and an iterator or a dataset an iterator."""
        if args:
            warn(f"Only the first argument is read, and not {args!r:.60}. Pass texts in a list.")
        if self._overridden(*FORWARD_STEPS, *OTHER_STEPS):
            return self._call_in_steps(inputs, keywords)
        check_keywords(self._parsed_task, keywords)
        resolved = self._resolved_call(keywords)
        log_ignored_lengths(keywords, resolved.settings)
        self.call_count += 1
        if isinstance(inputs, str):
            return self._records_for(self._source_tokens([inputs], resolved, 0), resolved, 0)[0]
        if isinstance(inputs, torch.utils.data.Dataset):
            return sized_like(inputs, self._streamed_records(items_of(inputs), resolved))
        check_collection(inputs)
        if not hasattr(inputs, "__len__"):
            return self._streamed_records(inputs, resolved)
        return _unnested(
            self._records_for(self._source_tokens(list(inputs), resolved, 0), resolved, 0)
        )

    def _call_in_steps(self, inputs: Any, keywords: Options) -> Any:
        self._needs_transformers_order()
        if not isinstance(inputs := self._as_transformers_takes(inputs), list):
            return super().__call__(inputs, **keywords)
        results = super().__call__(inputs, **keywords) if inputs else []
        return _unnested(results) if all(isinstance(each, str) for each in inputs) else results

    def export(self, folder: str | os.PathLike[str]) -> None:
        """Write a folder that `pipeline(task, model=folder)` loads, with TorchScript modules."""
        if not self._checkpoint.config.is_encoder_decoder:
            raise UnsupportedError(NO_EXPORT)
        options, prefix = storable(self._exported_options()), self._edited_prefix()
        manifest = Manifest(
            self._parsed_task.name,
            self._runner.usual_acceleration.precision,
            options,
            prefix,
            bool(self._runner.shortlist),
        )
        write_export(Path(folder), manifest, self._runner, self.tokenizer)

    def save_pretrained(
        self, save_directory: str | os.PathLike[str], safe_serialization: bool = True, **kwargs: Any
    ) -> None:
        os.makedirs(save_directory, exist_ok=True)
        self._checkpoint.save(save_directory, safe_serialization=safe_serialization, **kwargs)
        self.tokenizer.save_pretrained(save_directory, **kwargs)

    def _exported_options(self) -> dict[str, Any]:
        options = self._resolver().merged(self._standing_layers())
        if options.pop("generation_config", None) is not None:
            return {**self._resolved_call({}, complete=False).settings, **options}
        return options

    def _resolver(self) -> OptionResolver:
        return OptionResolver(Task(self.task, self._task_kind), self._checkpoint, self.tokenizer)

    def _standing_layers(self) -> list[Options]:
        return [*self._option_layers, self._edits()]

    def _edits(self) -> Options:
        values = {name: getattr(self.generation_config, name) for name in generation_defaults()}
        first = {name: getattr(self._first_config, name) for name in values}
        return _changed(values, first) | _changed(self._step_options(), self._first_step_options)

    def _step_options(self) -> dict[str, Any]:
        return self._known_options(
            self._preprocess_params | self._forward_params | self._postprocess_params
        )

    def _edited_prefix(self) -> str | None:
        return edited_prefix(self.prefix, self._first_prefix)

    def _prefixes(self) -> tuple[str | None, str | None]:
        return self._edited_prefix(), self._first_prefix

    def _resolved_call(self, keywords: Options, complete: bool = True) -> ResolvedOptions:
        layers = self._standing_layers()
        return self._resolver().resolved(layers, keywords, *self._prefixes(), complete)

    def _source_tokens(
        self, inputs: Sequence[Any], resolved: ResolvedOptions, first_index: int
    ) -> list[list[int]]:
        return resolved.encode(inputs, self.tokenizer, self._checkpoint.config, first_index)

    def _hypotheses_for(
        self, sources: Sequence[Sequence[int]], resolved: ResolvedOptions, first_index: int
    ) -> list[list[Hypothesis]]:
        with_scores = bool(resolved.options.get("return_scores"))
        job = GenerationRequest(
            sources, resolved.settings, with_scores, resolved.options.get("batch_size")
        )
        found = self._runner.generate(job) if sources else []
        warn_if_cut(found, resolved.settings, first_index)
        return found

    def _records_for(
        self, sources: Sequence[Sequence[int]], resolved: ResolvedOptions, first_index: int
    ) -> list[list[Record]]:
        return [
            self._records(hypotheses, resolved.settings, resolved.options)
            for hypotheses in self._hypotheses_for(sources, resolved, first_index)
        ]

    def _streamed_records(
        self, inputs: Iterable[Any], resolved: ResolvedOptions
    ) -> Iterator[list[Record]]:
        """Every result before a bad input arrives, and then the error."""
        encoded = (
            self._source_tokens([text], resolved, index)[0] for index, text in enumerate(inputs)
        )
        done = 0
        for sources in windows(encoded):
            yield from self._records_for(sources, resolved, done)
            done += len(sources)


class SummarizationPipeline(Text2TextGenerationPipeline, dropped_class("SummarizationPipeline")):  # type: ignore[misc]
    return_name = "summary"
    _task_kind = SUMMARIZATION


def runner_for(accel_config: AcceleratorConfig, checkpoint: Checkpoint) -> Seq2SeqRunner:
    kind = Seq2SeqRunner if checkpoint.config.is_encoder_decoder else DecoderRunner
    return kind(accel_config, checkpoint)


def _as_generation_config(settings: Options) -> transformers.GenerationConfig:
    config = transformers.GenerationConfig()
    for name in settings.keys() & generation_defaults().keys():
        setattr(config, name, settings[name])
    return config


def _changed(now: Options, first: Options) -> dict[str, Any]:
    """By `repr`, since tensors do not compare plainly."""
    return {
        name: value
        for name, value in now.items()
        if value is not first.get(name) and repr(value) != repr(first.get(name))
    }


def _unnested(results: list[Any]) -> list[Any]:
    is_single = all(isinstance(each, list | tuple) and len(each) == 1 for each in results)
    return [each[0] for each in results] if is_single else results
