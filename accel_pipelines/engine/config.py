"""The engine's limits. They decide its memory and its speed, and never a result."""

from dataclasses import dataclass


@dataclass(frozen=True)
class EngineConfig:
    cache_bytes: int = 2**30  # for one worker's keys and values
    # A decoder-only model's weights leave less memory, and its slots are larger.
    decoder_cache_bytes: int = 2**29
    fewest_decoder_slots: int = 3072
    state_bytes: int = 2**30  # for one worker's recurrent states
    # Its steps wait for the weights, so this many cores share one batch and one reading of them.
    decoder_team: int = 8
    # Python's part of a step is about the same in any batch, so further cores share larger ones.
    most_batches: int = 24
    most_rows: int = 256  # More would take memory, and save little.
    enough_rows: int = 48  # for each core
    enough_slots: int = 8000  # for each core
    most_windows: int = 8  # of audio. A step then reads far more of their keys than of the weights.
    # A request is long beyond this share of a batch, or beyond this many tokens.
    long_fill: float = 0.5
    long_tokens: int = 2000
    logits_bytes: int = 2**27  # in one step
    scored_tokens: int = 256  # in one batch
    prefill_tokens: int = 384  # in one chunk
    most_steps: int = 64  # in one call of the compiled loop. With 0, Python steps the search.
    first_guess: int = 256  # of an output's tokens, with no source and no other output to go by


DEFAULT_CONFIG = EngineConfig()
