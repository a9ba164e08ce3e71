"""Runs a job in a few shapes: by its inputs' lengths, and by the room for its outputs."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from accel_pipelines.dropin.accelerators.xla.compiled import (
    XlaFunction,
    check_tokens,
    length_bucket,
)
from accel_pipelines.engine.options import (
    BEYOND_PLAIN_SEARCH,
    SearchOptions,
    active_options,
    unsupported_options,
)
from accel_pipelines.engine.request import GenerationRequest, Hypothesis

_MOST_ROWS, _MOST_TOKENS = 16, 4096  # of beams, in a batch
_FEW = 3  # So few inputs run one by one.


def unsupported(settings: Mapping[str, Any]) -> list[str]:
    uncompiled = active_options(settings) & {"do_sample", *BEYOND_PLAIN_SEARCH}
    return unsupported_options(settings) + sorted(uncompiled)


class _Constant:
    """Options, as a key to their compilations."""

    def __init__(self, options: SearchOptions) -> None:
        self.options = options

    def __hash__(self) -> int:
        return hash(repr(self.options))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Constant) and self.options == other.options


class Generation:
    def __init__(self, converted: Any, strategy: Any) -> None:
        from accel_pipelines.dropin.accelerators.xla.search import search

        self._config = converted.config
        self._positions: int | None = getattr(self._config, "max_position_embeddings", None)
        self.compiled = XlaFunction(
            lambda constant, room, inputs: search(converted, constant.options, room, inputs),
            strategy,
        )

    def __call__(self, job: GenerationRequest) -> list[list[Hypothesis]]:
        options = SearchOptions.from_settings(job.settings, self._config.vocab_size)
        longest = min(options.max_length, (self._positions or options.max_length) + 1)
        shortest = options.min_new_tokens + 1 if options.min_new_tokens else options.min_length
        options = replace(
            options, max_length=longest, min_length=shortest, with_scores=job.with_scores
        )
        groups = defaultdict(list)
        for index in sorted(range(len(job.sources)), key=lambda index: len(job.sources[index])):
            groups[length_bucket(len(job.sources[index]), self._positions)].append(index)

        found: dict[int, list[Hypothesis]] = {}
        for bucket, indices in groups.items():
            rows = max(min(_MOST_ROWS, _MOST_TOKENS // bucket) // options.num_beams, 1)
            rows = 1 if len(job.sources) <= _FEW else min(rows, job.batch_size or rows)
            # Every step pays for all the room, so only the few that run out of it get the whole.
            likely = min(longest, max(bucket * 3 // 2, 2 * options.min_length))
            found |= self._search(job.sources, indices, options, (rows, bucket, likely))
        if left := [index for index in range(len(job.sources)) if index not in found]:
            found |= self._search(job.sources, left, options, (1, max(groups), longest))
        return [found[index] for index in range(len(job.sources))]

    def _search(
        self,
        sources: Sequence[Sequence[int]],
        indices: Sequence[int],
        options: SearchOptions,
        shape: tuple[int, int, int],
    ) -> dict[int, list[Hypothesis]]:
        rows, bucket, room = shape
        mask = np.arange(bucket) < np.array([len(sources[index]) for index in indices])[:, None]
        tokens = np.full(mask.shape, self._config.pad_token_id or 0, np.int32)
        tokens[mask] = np.concatenate([sources[index] for index in indices])
        check_tokens(tokens, self._config.vocab_size)
        inputs = {"input_ids": tokens, "attention_mask": mask.astype(np.int32)}
        ends = self.compiled(inputs, rows, _Constant(options), max(room, 3))
        return {
            index: [
                Hypothesis(
                    ends["sequences"][row, rank, : ends["lengths"][row, rank]].tolist(),
                    float(ends["scores"][row, rank]),
                )
                for rank in range(options.num_return_sequences)
            ]
            for row, index in enumerate(indices)
            if not ends["going"][row]
        }
