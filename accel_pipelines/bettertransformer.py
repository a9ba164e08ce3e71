"""`BetterTransformer`, with the interface that optimum's had."""

import copy
from typing import Any, TypeVar

from torch import nn

from accel_pipelines.dropin.accelerators.bettertransformer import decoders_in, unsupported_model
from accel_pipelines.dropin.accelerators.encoder_forward import FollowingForward
from accel_pipelines.dropin.hf.patching import patches_in
from accel_pipelines.errors import UnsupportedError
from accel_pipelines.models.registry import encoders_in

_Model = TypeVar("_Model", bound=nn.Module)
_OWN_ATTENTION = "_attention_before_bettertransformer"


class BetterTransformer:
    """A transformed model keeps its classes and weights, so it trains and saves as before."""

    @staticmethod
    def transform(
        model: _Model,
        keep_original_model: bool = False,
        max_memory: object = None,
        offload_dir: object = None,
    ) -> _Model:
        """Give encoders a fused path without padding, and decoders fused attention.

        It changes and returns `model`, or a copy with `keep_original_model`. An unsupported model
        raises `UnsupportedError`. The last two arguments are optimum's, for moving the weights
        back to their devices. Here the weights never move.
        """
        if not encoders_in(model) and not decoders_in(model):
            raise UnsupportedError(f"Cannot transform: {unsupported_model(model)}.")
        model = BetterTransformer.reverse(copy.deepcopy(model) if keep_original_model else model)
        try:
            for encoder in encoders_in(model):
                FollowingForward(encoder)
        except UnsupportedError as error:
            BetterTransformer.reverse(model)
            raise UnsupportedError(f"Cannot transform: {error}.") from None
        for decoder in decoders_in(model):
            setattr(decoder, _OWN_ATTENTION, decoder.config._attn_implementation)
            decoder.set_attn_implementation("sdpa")
        return model

    @staticmethod
    def reverse(bt_model: _Model) -> _Model:
        """Restore the model's own paths, with its current weights, and return it."""
        for patch in list(patches_in(bt_model)):
            if isinstance(patch, FollowingForward):
                patch.remove()
        for decoder in decoders_in(bt_model):
            attention: Any = vars(decoder).pop(_OWN_ATTENTION, None)
            if attention is not None:
                decoder.set_attn_implementation(attention)
        return bt_model
