"""The families that the engine runs, by the names of their classes."""

from collections.abc import Callable
from typing import Any

from accel_pipelines.errors import UnsupportedError
from accel_pipelines.models.bart import bart, bart_encoder, mbart
from accel_pipelines.models.bert import bert, distilbert, electra
from accel_pipelines.models.gemma import gemma2, gemma3, gemma3_text
from accel_pipelines.models.gpt2 import gpt2
from accel_pipelines.models.hunyuan import hunyuan
from accel_pipelines.models.kinds import is_stock
from accel_pipelines.models.llama import llama, mistral
from accel_pipelines.models.m2m100 import m2m100
from accel_pipelines.models.marian import marian, pegasus
from accel_pipelines.models.qwen import qwen2, qwen3
from accel_pipelines.models.spec import EncoderSpec, ModelSpec
from accel_pipelines.models.t5 import t5
from accel_pipelines.models.vit import vit
from accel_pipelines.models.whisper import whisper

_SEQ2SEQ_FAMILIES: dict[str, Callable[[Any], ModelSpec]] = {
    "T5ForConditionalGeneration": t5,
    "MT5ForConditionalGeneration": t5,
    "BartForConditionalGeneration": bart,
    "MBartForConditionalGeneration": mbart,
    "MarianMTModel": marian,
    "M2M100ForConditionalGeneration": m2m100,
    "PegasusForConditionalGeneration": pegasus,
    "WhisperForConditionalGeneration": whisper,
}
_DECODER_FAMILIES: dict[str, Callable[[Any], ModelSpec]] = {
    "LlamaForCausalLM": llama,
    "MistralForCausalLM": mistral,
    "Qwen2ForCausalLM": qwen2,
    "Qwen3ForCausalLM": qwen3,
    "HunYuanDenseV1ForCausalLM": hunyuan,
    "Gemma2ForCausalLM": gemma2,
    "Gemma3ForCausalLM": gemma3_text,
    "Gemma3ForConditionalGeneration": gemma3,
    "GPT2LMHeadModel": gpt2,
}
_ENCODER_FAMILIES: dict[str, Callable[[Any], EncoderSpec]] = {
    "BertModel": bert,
    "RobertaModel": bert,
    "CamembertModel": bert,
    "XLMRobertaModel": bert,
    "ElectraModel": electra,
    "DistilBertModel": distilbert,
    "ViTModel": vit,
    "BartEncoder": bart_encoder,
}
ENCODER_NAMES = "BERT, DistilBERT, RoBERTa, CamemBERT, XLM-R, ELECTRA, ViT and BART"


def model_spec(model_class: type, config: Any) -> ModelSpec:
    name = model_class.__name__
    families, names = (
        (_SEQ2SEQ_FAMILIES, "T5, mT5, BART, mBART, Marian, M2M100, NLLB, Pegasus and Whisper")
        if config.is_encoder_decoder
        else (_DECODER_FAMILIES, "Llama, Mistral, Qwen2, Qwen3, Hunyuan, Gemma 2 and 3, and GPT-2")
    )
    if name not in families or not is_stock(model_class):
        raise UnsupportedError(f"the engine does not run {name} (it runs transformers' {names})")
    return families[name](config)


def encoders_in(model: Any) -> list[Any]:
    parts = model.modules()
    return [part for part in parts if type(part).__name__ in _ENCODER_FAMILIES and is_stock(part)]


def encoder_spec(encoder: Any) -> EncoderSpec:
    return _ENCODER_FAMILIES[type(encoder).__name__](encoder.config)
