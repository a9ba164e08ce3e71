"""Search along one path for each output: greedy, or sampled."""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator

from accel_pipelines.generation import Hypothesis
from accel_pipelines.kernels.scores import log_softmax, top_k
from accel_pipelines.seq2seq.options import SearchOptions
from accel_pipelines.seq2seq.search.rules import Rules
from accel_pipelines.seq2seq.search.sampling import draw
from accel_pipelines.seq2seq.search.stepper import Stepper


def single_path_search(
    stepper: Stepper, sentences: int, options: SearchOptions, streams: Sequence[Generator]
) -> list[list[Hypothesis]]:
    rules, copies = Rules(options), options.num_return_sequences
    outputs = np.arange(sentences * copies)  # which output each row will become
    stepper.select(outputs // copies, outputs // copies)
    sequences = np.full((len(outputs), 1), options.start_token, np.int64)
    ends = np.array(options.eos_token_id, np.int64)
    totals = np.zeros(len(outputs))
    finished: dict[int, Hypothesis] = {}

    while len(outputs):
        scores = stepper.step(sequences[:, -1])
        rules.apply(sequences, scores)
        if options.do_sample:
            rows = zip(scores, (outputs // copies).tolist(), strict=True)
            tokens = np.concatenate([draw(row, 1, streams[sentence]) for row, sentence in rows])
        else:
            tokens = top_k(scores, 1)[1][:, 0]
        if options.with_scores:
            log_softmax(scores)
            totals += scores[np.arange(len(tokens)), tokens]
        sequences = np.column_stack([sequences, tokens])

        length = sequences.shape[1]
        ended = (tokens[:, None] == ends).any(axis=1) | (length >= options.max_length)
        if ended.any():
            for row in np.flatnonzero(ended):
                score = float(totals[row]) / (length - 1)
                finished[outputs[row]] = Hypothesis(sequences[row].tolist(), score)
            going = np.flatnonzero(~ended)
            outputs, sequences, totals = outputs[going], sequences[going], totals[going]
            stepper.select(going, going)

    return [
        [finished[sentence * copies + copy] for copy in range(copies)]
        for sentence in range(sentences)
    ]
