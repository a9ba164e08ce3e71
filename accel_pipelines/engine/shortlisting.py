"""Search over a shortlist. It runs on columns of scores, which each sentence maps to tokens.

The columns are the shortlist, then the tokens that options name, then a sentence's own. A
sentence's columns do not depend on its neighbours, and so neither do its sums.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from accel_pipelines.engine.decode_state import DecodeState
from accel_pipelines.engine.model.builder import Model
from accel_pipelines.engine.options import SearchOptions
from accel_pipelines.engine.request import FORCED_TOKENS, Hypothesis
from accel_pipelines.kernels.cpu.jit import Array
from accel_pipelines.kernels.cpu.logits.top_k import append_own_scores


class ShortlistDecodeState(DecodeState):
    def __init__(
        self, network: Model, sources: Sequence[Sequence[int]], room: int, options: SearchOptions
    ) -> None:
        super().__init__(network, sources, room)
        assert network.head is not None
        self._head = head = network.head
        forced = {token for name in FORCED_TOKENS for token in getattr(options, name)}
        banned = chain(options.suppress_tokens, *options.bad_words_ids)
        named = sorted({options.start_token, *forced, *banned} - head.columns.keys())
        self._named = {token: column for column, token in enumerate(named, len(head.tokens))}
        self.options = self._in_columns(options)

        allowed = [
            {token for token in forced.union(source) if token < network.target_vocabulary}
            for source in sources
        ]
        further = [
            [*named, *sorted(t for t in own if t not in head.columns and t not in self._named)]
            for own in allowed
        ]
        self._further = np.zeros((len(sources), max(1, *map(len, further))), np.int64)
        self._biases = np.full(self._further.shape, -np.inf, np.float32)
        for sentence, (tokens, own) in enumerate(zip(further, allowed, strict=True)):
            self._further[sentence, : len(tokens)] = tokens
            biases = [head.bias[token] if token in own else -np.inf for token in tokens]
            self._biases[sentence, : len(tokens)] = biases
        flat = self._tensor(self._further.ravel())
        self._vectors = head.vectors(flat, flat).cpu().numpy().reshape(*self._further.shape, -1)
        self._sentences: Array = np.arange(len(sources))  # of each row

    def step(self, tokens: Array) -> Array:
        hidden = self._decode(self._tokens(self._sentences, tokens), self._network.decoder)
        shared = self._checked(self._head.output(hidden))
        return append_own_scores(
            shared, hidden.cpu().numpy(), self._vectors, self._biases, self._sentences
        )

    def select(self, parents: Array, survivors: Array) -> None:
        super().select(parents, survivors)
        self._sentences = self._sentences[parents]

    def in_tokens(self, found: Sequence[Sequence[Hypothesis]]) -> list[list[Hypothesis]]:
        return [
            [replace(h, tokens=self._tokens(sentence, np.array(h.tokens)).tolist()) for h in own]
            for sentence, own in enumerate(found)
        ]

    def _tokens(self, sentences: Array | int, columns: Array) -> Array:
        shared = len(self._head.tokens)
        own = self._further[sentences, np.maximum(columns - shared, 0)]
        return np.where(columns < shared, self._head.tokens[np.minimum(columns, shared - 1)], own)

    def _in_columns(self, options: SearchOptions) -> SearchOptions:
        def columns(tokens: Sequence[int]) -> list[int]:
            return [self._named.get(token) or self._head.columns[token] for token in tokens]

        return replace(
            options,
            start_token=columns([options.start_token])[0],
            eos_token_id=columns(options.eos_token_id),
            forced_bos_token_id=columns(options.forced_bos_token_id),
            forced_eos_token_id=columns(options.forced_eos_token_id),
            suppress_tokens=columns(options.suppress_tokens),
            bad_words_ids=list(map(columns, options.bad_words_ids)),
        )
