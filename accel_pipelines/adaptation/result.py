"""What `adapt` returns, and the folder's model card."""

from dataclasses import dataclass

from accel_pipelines.adaptation.cleaning import REASONS
from accel_pipelines.evaluation.references import left_out_in_words
from accel_pipelines.evaluation.scores import BETTER, Difference

MAY_REVEAL = "can reveal the texts that it learnt, so share it only with those who may read them"


@dataclass(frozen=True)
class Adaptation:
    folder: str | None  # None if the model got no better
    base_model: str
    source_language: str | None
    target_language: str | None
    pairs: int  # to learn from
    sentences: int  # in those, as far as they were fit
    held_back: int  # pairs
    left_out: dict[str, int]
    chrf_before: float
    chrf_after: float
    gain: Difference
    epochs: float
    resumed_steps: int
    training_seconds: float  # in steps, of all runs
    seconds: float  # of this run

    def __str__(self) -> str:
        learnt = f"Learnt from {self.sentences:,} sentences in {self.seconds / 60:.1f} minutes"
        learnt += " more" * bool(self.resumed_steps)
        left_out = left_out_in_words(self.left_out, REASONS)
        lines = [
            f"{learnt} (epochs: {self.epochs:.2g}). {left_out}".strip(),
            self._scores(),
        ]
        if self.folder is None:
            lines.append(f"It is no better than {self.base_model}, so nothing was written.")
        else:
            doubt = " The gain may be chance." * (self.gain.verdict != BETTER)
            lines.append(f"Wrote {self.folder}.{doubt}")
        return "\n".join(lines)

    def model_card(self) -> str:
        return (
            f"# Adapted for {self.source_language} to {self.target_language}\n\n"
            f"`accel-pipelines adapt` tuned `{self.base_model}` on {self.sentences:,} sentences. "
            f"That model's licence still holds.\n\n{self._scores()}\n\nThis model {MAY_REVEAL}.\n"
        )

    def _scores(self) -> str:
        return (
            f"chrF on {self.held_back:,} held-back pairs: {self.chrf_before:.1f} before, and "
            f"{self.chrf_after:.1f} after, {self.gain}."
        )
