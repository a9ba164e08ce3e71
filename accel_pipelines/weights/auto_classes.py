"""Which of transformers' classes loads a checkpoint that generates text."""

from typing import Any

import transformers

from accel_pipelines.models.kinds import is_whisper

CAUSAL, SEQ2SEQ = "AutoModelForCausalLM", "AutoModelForSeq2SeqLM"
_SPEECH, _MULTIMODAL = "AutoModelForSpeechSeq2Seq", "AutoModelForImageTextToText"
_MAPPINGS = {
    CAUSAL: "MODEL_FOR_CAUSAL_LM_MAPPING",
    SEQ2SEQ: "MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING",
    _SPEECH: "MODEL_FOR_SPEECH_SEQ_2_SEQ_MAPPING",
    _MULTIMODAL: "MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING",
}


def _class_in(auto_class: str, config: Any) -> Any:
    return getattr(transformers, _MAPPINGS[auto_class]).get(type(config), None)


def auto_class_for(config: Any) -> str:
    """Some multimodal decoders, such as Mistral 3, are not among the causal models."""
    if config.is_encoder_decoder:
        return _SPEECH if is_whisper(config) else SEQ2SEQ
    return (
        CAUSAL if _class_in(CAUSAL, config) or not _class_in(_MULTIMODAL, config) else _MULTIMODAL
    )


def model_class_for(config: Any) -> Any:
    """None if transformers has none."""
    return _class_in(auto_class_for(config), config)
