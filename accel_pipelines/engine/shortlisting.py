"""Search over a shortlist. It runs on columns of scores, which each prompt maps to tokens.

The columns are the shortlist, then the tokens that options name, then a prompt's own. A prompt's
columns do not depend on its neighbours, and so neither do its sums.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from accel_pipelines.common.arrays import Array, with_rows
from accel_pipelines.engine.config import EngineConfig
from accel_pipelines.engine.decode_state import DecodeState
from accel_pipelines.engine.kv_cache import KVCache
from accel_pipelines.engine.options import SearchOptions
from accel_pipelines.engine.request import FORCED_TOKENS, Prompt
from accel_pipelines.kernels.output import Logits
from accel_pipelines.kernels.runtime import Values
from accel_pipelines.models.model import Model


class ShortlistDecodeState(DecodeState):
    def __init__(
        self, model: Model, cache: KVCache, options: SearchOptions, config: EngineConfig
    ) -> None:
        super().__init__(model, cache, options.rows, config)
        assert model.shortlist is not None
        self._listed = listed = model.shortlist
        self._forced = {token for name in FORCED_TOKENS for token in getattr(options, name)}
        banned = chain(options.suppress_tokens, *options.bad_words_ids)
        named = sorted({options.start_token, *self._forced, *banned} - listed.columns.keys())
        self._named = {token: column for column, token in enumerate(named, len(listed.tokens))}
        self.options = self._in_columns(options)
        # By prompt: the tokens beyond the shortlist, with a bias of -inf for those that it lacks.
        self._further: Array = np.empty((0, 1), np.int64)
        self._biases: Array = np.empty((0, 1), np.float32)

    def add(self, prompts: Sequence[Prompt], sequences_each: int = 1) -> Sequence[Prompt]:
        super().add(prompts, sequences_each)
        sources = [prompt.source for prompt in prompts]
        further, bias = list(map(self._further_tokens, sources)), self._listed.whole_bias
        biases = [
            [bias[token] if token in allowed else -np.inf for token in tokens]
            for tokens, allowed in zip(further, map(self._forced.union, sources), strict=True)
        ]
        self._further = with_rows(self._further, further, 0)
        self._biases = with_rows(self._biases, biases, -np.inf)
        return prompts

    def output_tokens(self, source: Sequence[int], columns: list[int]) -> list[int]:
        further = with_rows(self._further[:0], [self._further_tokens(source)], 0)
        return self._tokens(np.array(columns), further, 0).tolist()

    def _model_tokens(self, columns: Array, sequence_ids: Array) -> Array:
        return self._tokens(columns, self._further, self._prompts[sequence_ids])

    def _logits(self, hidden: Values, sequence_ids: Array, argmax_only: bool) -> Logits:
        prompts, shared = self._prompts[sequence_ids], self._model.output_layer(hidden)
        table = self._listed.whole_table
        return shared.extended(hidden, table, self._further[prompts], self._biases[prompts])

    def _keep(self, going: Array) -> None:
        super()._keep(going)
        self._further, self._biases = self._further[going], self._biases[going]

    def _further_tokens(self, source: Sequence[int]) -> list[int]:
        own = {token for token in source if token < len(self._listed.whole_bias)}
        unlisted = (t for t in own if t not in self._listed.columns and t not in self._named)
        return [*self._named, *sorted(unlisted)]

    def _tokens(self, columns: Array, further: Array, prompts: Array | int) -> Array:
        listed = self._listed.tokens
        own = further[prompts, np.maximum(columns - len(listed), 0)]
        return np.where(columns < len(listed), listed[np.minimum(columns, len(listed) - 1)], own)

    def _in_columns(self, options: SearchOptions) -> SearchOptions:
        def columns(tokens: Sequence[int]) -> list[int]:
            return [self._named.get(token) or self._listed.columns[token] for token in tokens]

        return replace(
            options,
            start_token=columns([options.start_token])[0],
            eos_token_id=columns(options.eos_token_id),
            forced_bos_token_id=columns(options.forced_bos_token_id),
            forced_eos_token_id=columns(options.forced_eos_token_id),
            suppress_tokens=columns(options.suppress_tokens),
            bad_words_ids=list(map(columns, options.bad_words_ids)),
        )
