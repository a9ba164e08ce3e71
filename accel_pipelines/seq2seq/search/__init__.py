"""Greedy search, beam search and sampling, with `generate`'s results for each sentence."""

from collections.abc import Sequence

from numpy.random import Generator

from accel_pipelines.generation import Hypothesis
from accel_pipelines.seq2seq.options import SearchOptions
from accel_pipelines.seq2seq.search.beam import beam_search
from accel_pipelines.seq2seq.search.single import single_path_search
from accel_pipelines.seq2seq.search.stepper import Stepper


def search(
    stepper: Stepper, sentences: int, options: SearchOptions, streams: Sequence[Generator]
) -> list[list[Hypothesis]]:
    """`streams` has a random stream for each sentence when sampling."""
    method = beam_search if options.num_beams > 1 else single_path_search
    return method(stepper, sentences, options, streams)
