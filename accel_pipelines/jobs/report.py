"""What a finished job tells its caller."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from accel_pipelines.common.publishing import STANDARD
from accel_pipelines.common.wording import Option, amount
from accel_pipelines.formats.entries import Entry
from accel_pipelines.jobs.estimate import Estimate
from accel_pipelines.languages.scripts import has_letters
from accel_pipelines.translate.checks.registry import BROKEN
from accel_pipelines.translate.units import INPUT, MODEL, Translation

_FEWEST_TO_JUDGE = 20


@dataclass
class Tally:
    """Of one output."""

    rows: int = 0
    flags: dict[str, int] = field(default_factory=Counter)
    languages: dict[str, int] = field(default_factory=Counter)  # of its texts' sources
    drafts: int = 0  # people's translations that are marked for review
    stale_keys: list[str] = field(default_factory=list)
    flag_file: str | None = None
    dropped_rows: int = 0
    draft: Path | None = None
    texts: int = 0
    broken_texts: int = 0

    def count(
        self, entry: Entry, translations: Sequence[Translation], flags: Sequence[Mapping[str, Any]]
    ) -> None:
        """All but its rows."""
        for unit, translation in zip(entry.record.units, translations, strict=True):
            if translation.origin == MODEL and has_letters(unit.text):
                self.texts += 1
                if translation.flags:
                    self.broken_texts += any(flag.reason in BROKEN for flag in translation.flags)
            self.drafts += unit.is_draft and translation.origin == INPUT
            if translation.language and entry.target_of(unit) == entry.target:
                self.languages[translation.language] += 1
        for flag in flags:
            self.flags[flag["reason"]] += 1

    def counts(self) -> dict[str, Any]:
        """What the memory stores of it."""
        return {name: own for name, own in vars(self).items() if name not in ("flag_file", "draft")}


@dataclass(frozen=True)
class Report:
    """docs/reference/jobs.md describes the fields."""

    outputs: list[str]
    rows: int
    resumed_rows: int = 0
    sentences: int = 0
    seconds: float = 0.0
    flags: dict[str, int] = field(default_factory=dict)
    flag_files: list[str] = field(default_factory=list)
    guarded_formulas: int = 0
    passed_over: list[str] = field(default_factory=list)
    languages: dict[str, int] = field(default_factory=dict)
    models: dict[str, list[str]] = field(default_factory=dict)
    edits: int = 0
    up_to_date: list[str] = field(default_factory=list)
    backups: list[str] = field(default_factory=list)
    review: str | None = None
    assets: list[str] = field(default_factory=list)
    drafts: int = 0
    stale_keys: dict[str, list[str]] = field(default_factory=dict)
    rebuilt: bool = False
    texts: int = 0
    broken_texts: int = 0
    dropped_rows: int = 0
    glossary_terms: int = 0
    glossary_terms_used: int = 0
    unmatched_patterns: list[str] = field(default_factory=list)
    shard: str | None = None
    estimate: Estimate | None = None
    unit: str = "row"

    @property
    def is_mostly_broken(self) -> bool:
        return self.texts >= _FEWEST_TO_JUDGE and 2 * self.broken_texts > self.texts

    @classmethod
    def of(cls, by_output: Mapping[str, Tally], **fields: Any) -> "Report":
        tallies = by_output.values()
        flags: Counter[str] = Counter()
        languages: Counter[str] = Counter()
        for each in tallies:
            flags.update(each.flags)
            languages.update(each.languages)
        return cls(
            rows=sum(each.rows for each in tallies),
            dropped_rows=sum(each.dropped_rows for each in tallies),
            texts=sum(each.texts for each in tallies),
            broken_texts=sum(each.broken_texts for each in tallies),
            flags=dict(flags.most_common()),
            languages=dict(languages.most_common()),
            flag_files=[each.flag_file for each in tallies if each.flag_file],
            drafts=sum(each.drafts for each in tallies),
            stale_keys={name: own.stale_keys for name, own in by_output.items() if own.stale_keys},
            outputs=list(by_output),
            **fields,
        )

    def __str__(self) -> str:
        models = [f"Model for {pair}: {', then '.join(own)}." for pair, own in self.models.items()]
        others = [f"Passed over, and not translated: {some_of(self.passed_over)}."]
        others *= bool(self.passed_over)
        rows = amount(self.rows, self.unit)
        if self.estimate:
            whose = f"Shard {self.shard} has" if self.shard else "The input has"
            counts = f"Nothing was written. {whose} {self.estimate.counts_in_words(rows)}."
            return "\n".join([counts, *models, *others, self.estimate.needs_in_words()])
        where = outputs_in_words(self.outputs)
        earlier = f", {self.resumed_rows:,} of them from an earlier run" * bool(self.resumed_rows)
        verb = "is" if self.rows == 1 else "are"
        lines = [f"Wrote {rows} to {where} in {self.seconds:,.1f} s{earlier}."]
        if self.rebuilt:
            return (
                f"The memory now knows the {rows} of {where}, with people's edits: {self.edits:,}. "
                f"No output was changed. Go on with {Option.UPDATE}."
            )
        if self.up_to_date == self.outputs:
            lines = [f"Nothing to do: the {rows} of {where} {verb} up to date."]
        elif self.up_to_date:
            lines.append(f"Up to date, and left alone: {some_of(self.up_to_date)}.")
        if self.edits:
            lines.append(f"People's edits, now in the memory: {self.edits:,}.")
        if self.drafts:
            lines.append(f"People's drafts, kept and still marked for review: {self.drafts:,}.")
        for output, keys in self.stale_keys.items():
            shown = some_of([f"{key!r:.60}" for key in keys])
            lines.append(f"Stale keys in {output}, which no longer match the input: {shown}.")
        if len(self.languages) > 1:
            lines.append(f"Texts by language: {counted(self.languages)}.")
        lines += models
        if self.glossary_terms:
            lines.append(
                f"Glossary terms: {self.glossary_terms:,} loaded, and "
                f"{self.glossary_terms_used:,} of them used in this run."
            )
        if self.unmatched_patterns and self.sentences:
            lines.append(
                f"{Option.PROTECT} matched nothing in this run: {some_of(self.unmatched_patterns)}"
            )
        if self.dropped_rows:
            lines.append(f"Rows that were left out for their flags: {self.dropped_rows:,}.")
        lines.append(flags_in_words(self.flags, self.flag_files))
        if self.shard:
            last = (
                f"Once all are, run the same job with {Option.MERGE} in the place of "
                f"{Option.SHARD}."
            )
            return "\n".join([*lines, f"Shard {self.shard} is done. {last}"])
        if self.review:
            lines.append(f"Review sheet, with the most doubtful first: {self.review}.")
        if self.guarded_formulas:
            lines.append(
                f"Cells that a spreadsheet would run as formulas: {self.guarded_formulas:,}. They "
                f"begin with ' now, unless you pass {Option.NO_FORMULA_GUARD}."
            )
        if self.assets:
            lines.append(f"Copied, since documents link to them: {some_of(self.assets)}.")
        return "\n".join([*lines, *others])


def outputs_in_words(outputs: Sequence[str]) -> str:
    if len(outputs) != 1:
        return f"{len(outputs):,} files"
    return "standard output" if outputs[0] == STANDARD else outputs[0]


def flags_in_words(flags: Mapping[str, int], files: list[str]) -> str:
    see = f" See {some_of(files)}." * bool(files)
    return f"Flags: {sum(flags.values()):,} ({counted(flags)}).{see}" if flags else "Flags: none."


def counted(reasons: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {reason}" for reason, count in Counter(reasons).most_common())


def some_of(names: list[str]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3:,} more" if len(names) > 3 else "")
