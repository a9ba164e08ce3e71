"""What is queued for a model, and what comes back."""

from typing import Literal, NamedTuple

from accel_pipelines.translate.model import Links, Output, Query, Signs

Answer = Output | Signs | Links


class Request(NamedTuple):
    pair: str  # names the model, and is empty if there is only one
    task: Literal["translate", "score", "align"]
    query: Query
    translation: str = ""  # to score or align

    @property
    def size(self) -> int:
        """In characters."""
        return len(self.query.text) + len(self.translation) + 1
