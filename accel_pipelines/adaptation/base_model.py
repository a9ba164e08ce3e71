"""The model to adapt: one pipeline whose torch model learns, and whose engine is judged."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch

from accel_pipelines.adaptation.learner import check_lora, has_fast_bfloat16, with_lora
from accel_pipelines.common.simd import has_fast_int8
from accel_pipelines.common.wording import Option
from accel_pipelines.dropin.hf.compat import make_portable
from accel_pipelines.dropin.loading.adapters import base_model_of
from accel_pipelines.dropin.loading.preflight import names_a_decoder, preflight_target
from accel_pipelines.evaluation.contenders import translations
from accel_pipelines.evaluation.references import TextPair
from accel_pipelines.factory import pipeline
from accel_pipelines.languages.defaults import default_hops
from accel_pipelines.providers.named import from_call
from accel_pipelines.translate.interfaces import TextOptions
from accel_pipelines.translate.on_engine.sentence_model import SentenceModel
from accel_pipelines.translate.prompts.schemes import ADAPTED_FOR
from accel_pipelines.translate.translator import Translator
from accel_pipelines.weights.hub import is_gguf
from accel_pipelines.weights.manifest import read_export


class BaseModel:
    def __init__(
        self,
        given: str | os.PathLike[str] | None,
        languages: tuple[str | None, str | None],
        options: TextOptions,
        keywords: Mapping[str, Any],
    ) -> None:
        """`keywords` are `pipeline`'s. Judging is greedy, in the fastest precision."""
        own = {name: value for name, value in keywords.items() if value is not None}
        self.name = os.fspath(given) if given is not None else _default(languages, own)
        self.target = preflight_target(self.name, *languages, own)
        if self.target is None:
            raise ValueError(f"Name the languages with {Option.FROM} and {Option.TO}.")
        _check_kind(self.name)
        device = torch.device(
            own.setdefault("device", "cuda" if torch.cuda.is_available() else "cpu")
        )
        precision = "int8" if device.type == "cpu" and has_fast_int8() else "float32"
        pair: dict[str, Any] = {"src_lang": languages[0], "tgt_lang": self.target}
        self._pipe = pipeline(
            "translation", self.name, precision=precision, num_beams=1, **pair, **own
        )
        self._translator = Translator(*from_call(self._pipe, {}, announces=False), options)
        [model] = self._translator.router.models.values()
        assert isinstance(model, SentenceModel) and self._translator.router.sole
        self.sentence_model, self.text_translator = model, self._translator.router.sole
        self.source = languages[0] or model.source
        inherited = getattr(self._pipe.model.config, ADAPTED_FOR, None) or {}
        prompt = own.get("prompt") or inherited.get("prompt")
        self._adapted_for = {"src_lang": self.source, "tgt_lang": self.target, "prompt": prompt}
        self.is_decoder_only = not self._pipe.model.config.is_encoder_decoder

    def outputs(self, pairs: Sequence[TextPair]) -> list[str]:
        """As a job's, with the weights as they are now."""
        return [each.text for each in translations(self._translator, pairs, self.target)]

    def trainable(self) -> Any:
        """A decoder's own weights do not change, so they need no more bits than it computes in."""
        model = self._pipe.model
        if getattr(model, "hf_quantizer", None) is not None:
            raise ValueError(f"{self.name} is quantised, so it cannot learn. Name its original.")
        self._stored_dtype = model.dtype
        is_narrow = self.is_decoder_only and model.dtype == torch.bfloat16
        if not (is_narrow and has_fast_bfloat16(model.device)):
            model.float()
        # Once it is assigned, the engine follows every write, even those that torch does not count.
        self._pipe.model = with_lora(model).eval() if self.is_decoder_only else model
        return self._pipe.model

    def save(self, folder: Path) -> None:
        """With the adapter merged, and with all that the pair's own calls of `generate` need."""
        pipe = self._pipe
        first = self.sentence_model.forced_first_token
        if self.is_decoder_only:
            pipe.model = pipe.model.merge_and_unload().to(self._stored_dtype)
        setattr(pipe.model.config, ADAPTED_FOR, self._adapted_for)
        if first is not None:
            pipe.model.generation_config.forced_bos_token_id = first
        if (code := self.sentence_model.tokenizers_source) is not None:
            pipe.tokenizer.src_lang = pipe.tokenizer.init_kwargs["src_lang"] = code
        pipe.save_pretrained(folder)
        make_portable(folder, pipe.model)


def _default(languages: tuple[str | None, str | None], keywords: dict[str, Any]) -> str:
    """It adds the revision to `keywords`."""
    source, target = languages
    if not (source and target):
        raise ValueError(
            f"Name the model with {Option.MODEL}, or its languages with {Option.FROM} and "
            f"{Option.TO}."
        )
    hop, *others = default_hops(source, target)
    if others or hop.written:
        raise ValueError(
            f"No one default model goes from {source} to {target}. Name one with {Option.MODEL}."
        )
    keywords |= {"revision": hop.revision} if hop.revision else {}
    return hop.model


def _check_kind(name: str) -> None:
    if is_gguf(name) or read_export(name) or base_model_of(name, {}):
        raise ValueError(
            f"{name} is an export, an adapter or a GGUF file. Name an ordinary checkpoint."
        )
    if names_a_decoder(name):
        check_lora()
