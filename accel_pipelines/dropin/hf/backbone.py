"""The decoder within a model that does not generate: a bare one, or a classifier's."""

from dataclasses import replace
from typing import Any

import transformers

from accel_pipelines.dropin.hf.customization import refuse_customized
from accel_pipelines.errors import UnsupportedError
from accel_pipelines.models.binding import BoundModel, bind_model
from accel_pipelines.models.kinds import is_stock
from accel_pipelines.models.registry import model_spec
from accel_pipelines.models.spec import ModelSpec
from accel_pipelines.models.weights import weights_of

# These read one position at a time. A head for question answering also weighs the padding.
_HEADS = ("ForSequenceClassification", "ForTokenClassification")


def without_peft(model: Any) -> Any:
    """The transformers model, with any adapters in its layers."""
    return model.get_base_model() if hasattr(model, "get_base_model") else model


def backbone_name(spec: ModelSpec) -> str:
    """What a model with a head calls its decoder."""
    return spec.decoder.embedding.partition(".")[0]


def _backbone_of(model: Any) -> tuple[Any, ModelSpec]:
    """With the spec of its family's language model. Or it raises `UnsupportedError`."""
    config = model.config
    if is_stock(model) and not config.is_encoder_decoder:
        for mapping in (
            transformers.MODEL_FOR_CAUSAL_LM_MAPPING,
            transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING,
        ):
            generator = mapping.get(type(config), None)
            if generator is None or generator.config_class is not type(config):
                continue
            spec, has_head = model_spec(generator, config), type(model).__name__.endswith(_HEADS)
            backbone = getattr(model, backbone_name(spec), None) if has_head else model
            if type(backbone) is transformers.MODEL_MAPPING.get(type(config), None):
                return backbone, spec
    raise UnsupportedError(f"the engine does not run {type(model).__name__}")


def has_backbone(model: Any) -> bool:
    try:
        _backbone_of(without_peft(model))
    except UnsupportedError:
        return False
    return True


def bind_backbone(model: Any) -> BoundModel:
    """As a language model whose output layer is its embedding."""
    backbone, spec = _backbone_of(model)
    refuse_customized(backbone)
    weights = weights_of(backbone, backbone_name(spec), spec.ignored + spec.unused, spec.renamed)
    return bind_model(replace(spec, output=spec.decoder.embedding), weights)
