"""What `pipe.acceleration` holds."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Acceleration:
    """How a pipeline runs. `notes` says why, where that differs from what was asked for."""

    requested: str
    used: str
    precision: str
    device: str
    notes: tuple[str, ...] = ()
    shortlist: int | None = None  # its tokens, with the special ones
    compiled_shapes: tuple[tuple[int, ...], ...] = ()  # an entry for each XLA compilation
