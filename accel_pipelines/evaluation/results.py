"""What `evaluate` returns, and its table."""

from dataclasses import asdict, dataclass, field
from typing import Any

from accel_pipelines.evaluation.references import left_out_in_words
from accel_pipelines.evaluation.scores import FEWEST_TEXTS, UNCLEAR, Difference
from accel_pipelines.jobs.report import counted

_SURE_WIDTH = 1.0  # of an interval that settles any difference that matters


@dataclass(frozen=True)
class ModelResult:
    model: str
    endpoint: str | None
    precision: str | None
    num_beams: int | None
    chrf: float
    bleu: float
    chrf_difference: Difference | None  # to the first
    bleu_difference: Difference | None
    terms_kept: float | None  # shares, if the sources have any
    spans_kept: float | None
    flagged_texts: int
    flags: dict[str, int]
    from_memory: int  # texts that a person's entry served
    texts_per_second: float
    peak_megabytes: float | None  # unless it is remote, or was passed as a pipeline
    outputs: list[str] = field(repr=False)
    chrf_by_text: list[float] = field(repr=False)

    @property
    def label(self) -> str:
        beams = f"{self.num_beams} beam{'s' * (self.num_beams > 1)}" if self.num_beams else None
        settings = filter(None, [self.endpoint and f"at {self.endpoint}", self.precision, beams])
        return ", ".join([self.model, *settings])


@dataclass(frozen=True)
class Evaluation:
    results: list[ModelResult]
    source_language: str | None
    target_language: str | None
    left_out: dict[str, int]
    signatures: dict[str, str]  # sacrebleu's
    sources: list[str] = field(repr=False)
    references: list[str] = field(repr=False)

    def as_json(self) -> dict[str, Any]:
        """Without the texts."""
        own: dict[str, Any] = asdict(self) | {"texts": len(self.sources), "notes": self.notes()}
        del own["sources"], own["references"]
        for result in own["results"]:
            del result["outputs"], result["chrf_by_text"]
        return own

    def table(self) -> list[list[str]]:
        """With a header, and without the columns that no model fills."""
        columns = {
            "model": [f"{number}. {each.label}" for number, each in enumerate(self.results, 1)],
            "chrF": [f"{each.chrf:.1f}" for each in self.results],
            "chrF to the first": [str(each.chrf_difference or "") for each in self.results],
            "BLEU": [f"{each.bleu:.1f}" for each in self.results],
            "BLEU to the first": [str(each.bleu_difference or "") for each in self.results],
            "terms kept": [_percent(each.terms_kept) for each in self.results],
            "spans kept": [_percent(each.spans_kept) for each in self.results],
            "flagged": [f"{each.flagged_texts:,}" for each in self.results],
            "texts/s": [f"{each.texts_per_second:,.1f}" for each in self.results],
            "MB": [f"{own:,.0f}" if (own := each.peak_megabytes) else "" for each in self.results],
        }
        filled = ([name, *cells] for name, cells in columns.items() if any(cells))
        return list(map(list, zip(*filled, strict=True)))

    def notes(self) -> list[str]:
        """What the table comes to, in sentences."""
        size = len(self.sources)
        notes = [f"Texts: {size:,}. {left_out_in_words(self.left_out)}".strip()]
        if size < FEWEST_TEXTS:
            notes.append(f"The sample is too small to tell. Use {FEWEST_TEXTS} texts or more.")
        if served := self.results[0].from_memory:
            notes.append(f"The memory served {served:,} of them, the same for every model.")
        for number, each in enumerate(self.results, 1):
            if (difference := each.chrf_difference) and size >= FEWEST_TEXTS:
                notes.append(_conclusion(number, difference, size))
        for number, each in enumerate(self.results, 1):
            if each.flags:
                notes.append(f"Flags of {number}: {counted(each.flags)}.")
        return notes


def _percent(share: float | None) -> str:
    """Rounded down, so that only all is 100%."""
    return "" if share is None else f"{int(1000 * share) / 10:g}%"


def _conclusion(number: int, difference: Difference, size: int) -> str:
    if difference.verdict != UNCLEAR:
        link = "as" if difference.low <= 0 <= difference.high else "than"
        return f"By chrF, {number} is {difference.verdict} {link} 1."
    # An interval narrows with the root of the sample's size.
    width = max(2 * abs(difference.value), _SURE_WIDTH)
    needed = max(size * ((difference.high - difference.low) / width) ** 2, 2 * size)
    return (
        f"The sample is too small to tell {number} from 1. That would take about "
        f"{float(f'{needed:.1g}'):,.0f} texts."
    )
