"""One call of a text-to-text pipeline, with its keywords added to the pipeline's and model's."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from accel_pipelines.languages.codes import short_code
from accel_pipelines.translate.on_engine.inputs import TextEncoder, checked_text
from accel_pipelines.translate.on_engine.options import Options
from accel_pipelines.translate.on_engine.prompt_encoder import PromptEncoder
from accel_pipelines.translate.prompts.direction import Direction


@dataclass(frozen=True)
class ResolvedOptions:
    options: Options  # as the caller names them
    direction: Direction
    prefix: str
    settings: Options  # as `generate` does

    @property
    def languages(self) -> tuple[str | None, str | None]:
        """The short codes of the source and the target, as far as they are known."""
        source, target = (code and short_code(code) for code in self.direction.pair)
        return source, target

    def prompt_encoder(self, tokenizer: Any, config: Any) -> PromptEncoder:
        direction, truncation = self.direction, self.options.get("truncation")
        instruction = direction.instruction
        assert instruction is not None
        if direction.tagging:
            instruction = replace(
                instruction, prompt=direction.tagging.applied(instruction.prompt, 0)
            )
        return PromptEncoder(tokenizer, config, truncation, direction.source, instruction)

    def encode(
        self, inputs: Sequence[Any], tokenizer: Any, config: Any, first_index: int
    ) -> list[list[int]]:
        texts = [
            self.prefix + checked_text(text, index)
            for index, text in enumerate(inputs, first_index)
        ]
        if self.direction.instruction:
            return self.prompt_encoder(tokenizer, config).encode(texts, first_index)
        if tagging := self.direction.tagging:
            texts = [tagging.applied(text, index) for index, text in enumerate(texts, first_index)]
        truncation = self.options.get("truncation")
        encoder = TextEncoder(tokenizer, config, truncation, self.direction.source)
        return encoder.encode(texts, first_index) if texts else []
