"""transformers' own `generate` loop, with every step of the model on the engine.

It is for callers who look into that loop, with a callback or at each step's scores. They then see
the very rows that `generate` has, with their padding and those that have ended.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from torch import Tensor
from transformers.modeling_outputs import BaseModelOutput, CausalLMOutputWithPast

from accel_pipelines.dropin.hf.weightless import WeightlessModel
from accel_pipelines.engine.decode_state import DecodeState
from accel_pipelines.engine.engine import Engine
from accel_pipelines.engine.kv_cache import KVCache
from accel_pipelines.engine.prompts import check_tokens
from accel_pipelines.engine.request import Prompt

WITHOUT_CACHE = {"use_cache": False, "cache_implementation": None, "prefill_chunk_size": None}
_SPARE_SLOTS = 256  # for each sequence, before the cache must grow


class EngineModel(WeightlessModel):
    """For one `generate` at a time, `WITHOUT_CACHE`, and with prompts padded on the left."""

    def __init__(self, like: Any, engine: Engine) -> None:
        super().__init__(like)
        self._engine, self._model = engine, engine.model

    def generate(self, input_ids: Tensor, attention_mask: Tensor, **keywords: Any) -> Any:
        rows = zip(input_ids, attention_mask, strict=True)
        self._inputs = [row[real.bool()].tolist() for row, real in rows]
        self._earlier: Tensor | None = None
        self._longest = 0
        if self._model.encoder is not None:
            keywords["encoder_outputs"] = BaseModelOutput(input_ids[..., None])
        generate = super().generate
        try:
            return self._engine.run_in_team(
                lambda: generate(input_ids, attention_mask=attention_mask, **keywords)
            )
        finally:
            self.__dict__.pop("_state", None)

    def forward(
        self,
        input_ids: Tensor | None = None,
        attention_mask: Tensor | None = None,
        decoder_input_ids: Tensor | None = None,
        encoder_outputs: Any = None,
        **_: Any,
    ) -> Any:
        """Without a cache it is given whole sequences, which show what each continues."""
        given = input_ids if decoder_input_ids is None else decoder_input_ids
        assert given is not None
        tokens = given.cpu().unflatten(0, [len(self._inputs), -1])  # [inputs, rows, length]
        if self._earlier is None:
            self._start(tokens[:, 0].tolist(), rows=tokens.shape[1])
            self._earlier = tokens[:, :1]
        else:
            continues = (tokens[:, :, None, :-1] == self._earlier[:, None]).all(dim=3).numpy()
            firsts = np.arange(len(tokens))[:, None] * continues.shape[2]
            self._state.select((firsts + continues.argmax(axis=2)).ravel())
            self._earlier, self._longest = tokens.clone(), self._longest + 1
        last, spec = self._earlier[:, :, -1].flatten(), self._model.spec
        check_tokens(last.tolist(), spec.decoder.vocabulary, None)
        if self._longest > (most := self._model.positions or spec.rotary_reach or self._longest):
            raise ValueError(f"The output has run past the model's {most} positions.")
        logits = self._state.forward(last.numpy()).tensor()
        return CausalLMOutputWithPast(
            logits=logits.repeat_interleave(len(given) // len(logits), dim=0)[:, None]
        )

    def _start(self, starts: Sequence[list[int]], rows: int) -> None:
        model, prompts = self._model, []
        for index, (own, start) in enumerate(zip(self._inputs, starts, strict=True)):
            source, given = (own, start) if model.spec.encoder else ([], own)
            if model.spec.encoder:
                check_tokens(source, model.spec.encoder.vocabulary, model.positions)
            check_tokens(given, model.spec.decoder.vocabulary, model.positions)
            prompts.append(Prompt(index, source, 0, prompt_tokens=given))
        slots = sum(prompt.size + rows * _SPARE_SLOTS for prompt in prompts)
        self._state = DecodeState(model, KVCache(model, slots), rows)
        self._state.add(prompts)
        self._longest = max(len(prompt.prompt_tokens) for prompt in prompts)
