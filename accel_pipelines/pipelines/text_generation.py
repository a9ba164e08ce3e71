"""transformers' text-generation pipeline, with a model from `optimize`."""

import transformers

from accel_pipelines.accelerators.names import NONE
from accel_pipelines.accelerators.report import Acceleration
from accel_pipelines.loading.arguments import dtype_name
from accel_pipelines.pipelines.base import Pipeline


class TextGenerationPipeline(Pipeline, transformers.TextGenerationPipeline):
    @property
    def acceleration(self) -> Acceleration:
        replaced = Acceleration(NONE, NONE, dtype_name(self.model.dtype), str(self.model.device))
        return getattr(self.model, "acceleration", replaced)
