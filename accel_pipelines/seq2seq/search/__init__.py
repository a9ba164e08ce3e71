"""Greedy search, beam search and sampling, with `generate`'s results for each sentence."""

from accel_pipelines.generation import Hypothesis
from accel_pipelines.seq2seq.options import SearchOptions
from accel_pipelines.seq2seq.search.beam import beam_search
from accel_pipelines.seq2seq.search.protocols import Chooser
from accel_pipelines.seq2seq.search.single import single_path_search


def search(chooser: Chooser, sentences: int, options: SearchOptions) -> list[list[Hypothesis]]:
    method = beam_search if options.num_beams > 1 else single_path_search
    return method(chooser, sentences, options)
