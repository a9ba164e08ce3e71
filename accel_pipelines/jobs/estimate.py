"""What a dry run tells its caller."""

from dataclasses import dataclass

from accel_pipelines.common.wording import amount

_SECONDS = (("days", 86_400), ("hours", 3_600), ("minutes", 60), ("seconds", 1))
_BYTES = (("GB", 10**9), ("MB", 10**6), ("kB", 10**3))


@dataclass(frozen=True)
class Estimate:
    """docs/reference/jobs.md describes the fields."""

    sentences: int
    repeats: int
    is_exact: bool
    timed_texts: int
    seconds: float
    memory_bytes: int | None
    output_bytes: int
    state_bytes: int
    notes: list[str]

    def counts_in_words(self, rows: str) -> str:
        if self.is_exact:
            repeats = amount(self.repeats, "repeat")
            return f"{rows} with {amount(self.sentences, 'sentence')}, and {repeats}"
        share, count = self.repeats / max(self.sentences, 1), _rounded(self.sentences)
        return f"{rows} with about {count} sentences, and {share:.0%} repeats"

    def needs_in_words(self) -> str:
        sample = f", going by {amount(self.timed_texts, 'text')}" * bool(self.timed_texts)
        output, state = (_in_units(each, _BYTES) for each in (self.output_bytes, self.state_bytes))
        lines = [
            f"Time: about {_in_units(self.seconds, _SECONDS)} after start-up{sample}.",
            self.memory_bytes and f"Memory: about {_in_units(self.memory_bytes, _BYTES)}.",
            f"Disk: about {output} for the output, and {state} more until the job ends.",
        ]
        return "\n".join(map(str, filter(None, [*lines, *self.notes])))


def _rounded(value: float) -> str:
    """To two digits."""
    return f"{float(f'{value:.2g}'):,.10g}"


def _in_units(value: float, units: tuple[tuple[str, int], ...]) -> str:
    name, size = next((each for each in units if value >= 1.5 * each[1]), units[-1])
    return f"{_rounded(max(value / size, 0.1))} {name}"
