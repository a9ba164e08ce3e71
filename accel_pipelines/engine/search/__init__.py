"""Greedy search, beam search and sampling, with `generate`'s results for each sentence."""

from accel_pipelines.engine.options import SearchOptions
from accel_pipelines.engine.request import Hypothesis
from accel_pipelines.engine.search.beam import beam_search
from accel_pipelines.engine.search.protocols import Sampler
from accel_pipelines.engine.search.single import single_path_search


def search(sampler: Sampler, sentences: int, options: SearchOptions) -> list[list[Hypothesis]]:
    method = beam_search if options.num_beams > 1 else single_path_search
    return method(sampler, sentences, options)
