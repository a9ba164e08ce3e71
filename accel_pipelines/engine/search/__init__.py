"""Greedy search, beam search and sampling, with `generate`'s results for each prompt."""
