"""The translation pipeline."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from accel_pipelines.common.tasks import ANY_PAIR, TRANSLATION, Task
from accel_pipelines.dropin.pipelines.base import FORWARD_STEPS, dropped_class
from accel_pipelines.dropin.pipelines.records import Record
from accel_pipelines.dropin.pipelines.steps import OTHER_STEPS
from accel_pipelines.dropin.pipelines.text2text import Text2TextGenerationPipeline
from accel_pipelines.engine.request import Hypothesis
from accel_pipelines.translate.model import Output, Query
from accel_pipelines.translate.on_engine.decoder_only import PromptedModel
from accel_pipelines.translate.on_engine.options import LANGUAGE_KEYWORDS, Options
from accel_pipelines.translate.on_engine.resolved_options import ResolvedOptions
from accel_pipelines.translate.on_engine.resolver import PairResolver
from accel_pipelines.translate.on_engine.sentence_model import SentenceModel, sentence_model_on
from accel_pipelines.translate.prompts.schemes import chosen_on


class TranslationPipeline(Text2TextGenerationPipeline, dropped_class("TranslationPipeline")):  # type: ignore[misc]
    return_name = "translation"
    task: str
    _shows_guess = False
    _preprocess_params: dict[str, Any]

    def __init__(self, *args: Any, **keywords: Any) -> None:
        super().__init__(*args, **keywords)
        direction = self._resolver().direct(self._option_layers, self._edited_prefix(), False)
        named = {name: self._option_layers[1].get(name) for name in sorted(LANGUAGE_KEYWORDS)}
        is_guessed = all(direction.pair) and direction.task_params and not any(named.values())
        if self.task == TRANSLATION and is_guessed:
            self.task = "translation_{}_to_{}".format(*direction.pair)  # as 4.57 shows its guess
            named, self._shows_guess = dict(zip(named, direction.pair, strict=True)), True
        self._preprocess_params = self._resolver().merged([named, self._preprocess_params])
        self._first_step_options = self._step_options()

    def __call__(self, inputs: Any, *args: Any, **keywords: Any) -> Any:
        if self._shows_guess and (keywords.get("tgt_lang") or self._edited_prefix() is not None):
            self.task, self._shows_guess = TRANSLATION, False
        return super().__call__(inputs, *args, **keywords)

    @classmethod
    def _task_named(cls, name: str) -> Task:
        return Task.parse(name if re.fullmatch("translation(_.+_to_.+)?", name) else ANY_PAIR)

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_resolver_made_from": None, "_known_resolver": None}

    @property
    def _is_decoder_only(self) -> bool:
        return not self._checkpoint.config.is_encoder_decoder

    def forward(self, model_inputs: Any, **keywords: Any) -> Any:
        """A caller's own `_forward` may hand on what `generate` gives, which has the prompt too."""
        outputs = super().forward(model_inputs, **keywords)
        if self._is_decoder_only and all(isinstance(x, Mapping) for x in (model_inputs, outputs)):
            given, found = model_inputs.get("input_ids"), outputs.get("output_ids")
            if isinstance(given, Tensor) and isinstance(found, Tensor) and found.ndim == 3:
                length = given.shape[1]
                if found[:, 0, :length].equal(given.to(found.device)):
                    return {**outputs, "output_ids": found[..., length:]}
        return outputs

    def _hypotheses_for(
        self, sources: Sequence[Sequence[int]], resolved: ResolvedOptions, first_index: int
    ) -> list[list[Hypothesis]]:
        if not self._is_decoder_only:
            return super()._hypotheses_for(sources, resolved, first_index)
        model = PromptedModel(self._runner, self.tokenizer, resolved)
        return model.translations(sources, first_index)

    def _records(
        self, hypotheses: Sequence[Hypothesis], settings: Options, shape: Options
    ) -> list[Record]:
        found, key = super()._records(hypotheses, settings, shape), f"{self.return_name}_text"
        if self._is_decoder_only:  # A reply may start with a space, and end with a line break.
            return [each | {key: each[key].strip()} if key in each else each for each in found]
        return found

    def _sentence_model(self, keywords: Options) -> SentenceModel:
        layers = self._standing_layers()
        resolved = self._resolver().for_sentences(layers, keywords, *self._prefixes())
        parts = self._runner, self.tokenizer, resolved
        if not self._overridden("__call__", *FORWARD_STEPS, *OTHER_STEPS):
            return sentence_model_on(*parts)
        return _ThroughTheCallersSteps(partial(self, **keywords, num_return_sequences=1), *parts)

    def _exported_options(self) -> dict[str, Any]:
        """A saved tokenizer does not say whether anyone chose its languages."""
        options, chosen = super()._exported_options(), chosen_on(self.tokenizer)
        if "forced_bos_token_id" in options:
            chosen.pop("tgt_lang", None)
        return chosen | options

    def _resolver(self) -> PairResolver:
        """Made again only when the caller has swapped the tokenizer or the config, or grown it."""
        checkpoint, tokenizer = self._checkpoint, self.tokenizer
        template = getattr(tokenizer, "chat_template", None)
        made_from = id(checkpoint.config), id(tokenizer), len(tokenizer.get_added_vocab()), template
        if made_from != vars(self).get("_resolver_made_from"):
            self._known_resolver = PairResolver(self._parsed_task, checkpoint, tokenizer)
            self._resolver_made_from = made_from
        return self._known_resolver


class _ThroughTheCallersSteps(SentenceModel):
    def __init__(self, call_pipeline: Callable[[list[str]], Any], *parts: Any) -> None:
        super().__init__(*parts)
        self._call_pipeline = call_pipeline

    @property
    def can_score(self) -> bool:
        """The model may have been given other text."""
        return False

    def translate(self, queries: Sequence[Query]) -> list[Output]:
        if self._call.settings.get("do_sample"):
            results = []
            with torch.random.fork_rng():  # The steps have no place for a seed.
                for query in queries:
                    torch.manual_seed(query.seed)
                    results += self._call_pipeline([query.text])
        else:
            results = self._call_pipeline([each.text for each in queries])
        return [Output(_text_in(result)) for result in results]


def _text_in(result: object) -> str:
    match result:
        case str(text) | {"translation_text": str(text)}:
            return text
    raise TypeError(f"A job needs the pipeline's translation_text, but it gave {result!r:.60}.")


def sentence_model(pipe: object, keywords: Options) -> SentenceModel:
    """`keywords` are those of a call."""
    if not isinstance(pipe, TranslationPipeline):
        raise TypeError(
            "This needs a translation pipeline from accel_pipelines.pipeline, not a "
            f"{type(pipe).__module__}.{type(pipe).__name__}."
        )
    return pipe._sentence_model(keywords)


def language_pairs(
    pipe: TranslationPipeline, sources: Sequence[str], targets: Sequence[str]
) -> list[tuple[str, str]]:
    return pipe._resolver().pairs(pipe._option_layers, pipe._edited_prefix(), sources, targets)
