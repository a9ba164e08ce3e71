"""A transformers model without modules, for code that needs only its configs and its `generate`."""

from typing import Any

import torch
import transformers


class WeightlessModel(transformers.PreTrainedModel, transformers.GenerationMixin):
    def __init__(self, like: Any) -> None:
        """`like` has a model's dtype, device and configs, which they then share."""
        torch.nn.Module.__init__(self)  # The parent's constructor edits the config.
        self.config, self.generation_config = like.config, getattr(like, "generation_config", None)
        self.name_or_path = like.config.name_or_path
        self._placement = like.dtype, like.device

    @property
    def dtype(self) -> torch.dtype:
        return self._placement[0]

    @property
    def device(self) -> torch.device:
        return self._placement[1]
