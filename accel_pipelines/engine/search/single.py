"""Search along one path for each output: greedy, or sampled."""

import numpy as np

from accel_pipelines.engine.options import SearchOptions
from accel_pipelines.engine.request import Hypothesis
from accel_pipelines.engine.search.protocols import Sampler


def single_path_search(
    sampler: Sampler, sentences: int, options: SearchOptions
) -> list[list[Hypothesis]]:
    copies = options.num_return_sequences
    outputs = np.arange(sentences * copies)  # which output each row will become
    sampler.select(outputs // copies, outputs // copies)
    sequences = np.full((len(outputs), 1), options.start_token, np.int64)
    ends = np.array(options.eos_token_id, np.int64)
    totals = np.zeros(len(outputs))
    finished: dict[int, Hypothesis] = {}

    while len(outputs):
        tokens, scores = sampler.tokens(sequences)
        if options.with_scores:
            totals += scores
        sequences = np.column_stack([sequences, tokens])

        length = sequences.shape[1]
        ended = (tokens[:, None] == ends).any(axis=1) | (length >= options.max_length)
        if ended.any():
            for row in np.flatnonzero(ended):
                score = float(totals[row]) / (length - 1)
                finished[outputs[row]] = Hypothesis(sequences[row].tolist(), score)
            going = np.flatnonzero(~ended)
            outputs, sequences, totals = outputs[going], sequences[going], totals[going]
            sampler.select(going, going)

    return [
        [finished[sentence * copies + copy] for copy in range(copies)]
        for sentence in range(sentences)
    ]
