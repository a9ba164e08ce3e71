"""Greedy and beam search for many steps in one call, with the bits of `engine/search/`."""
