"""One call of a text-to-text pipeline, with its keywords added to the pipeline's and model's."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from accel_pipelines.languages.direction import Direction
from accel_pipelines.pipelines.inputs import TextEncoder, checked_text
from accel_pipelines.pipelines.options import Options


@dataclass(frozen=True)
class Call:
    options: Options  # as the caller names them
    direction: Direction
    prefix: str
    settings: Options  # as `generate` does

    def encode(
        self, inputs: Sequence[Any], tokenizer: Any, config: Any, first_index: int
    ) -> list[list[int]]:
        texts = [
            self.prefix + checked_text(text, index)
            for index, text in enumerate(inputs, first_index)
        ]
        if tagging := self.direction.tagging:
            texts = [tagging.applied(text, index) for index, text in enumerate(texts, first_index)]
        truncation = self.options.get("truncation")
        encoder = TextEncoder(tokenizer, config, truncation, self.direction.source)
        return encoder.encode(texts, first_index) if texts else []
