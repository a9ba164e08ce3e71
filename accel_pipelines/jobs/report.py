"""What a finished job tells its caller."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Report:
    """docs/files.md describes the fields."""

    outputs: list[str]
    rows: int
    resumed_rows: int
    sentences: int
    seconds: float
    flags: dict[str, int]
    flag_files: list[str]
    guarded_formulas: int
    passed_over: list[str]

    def __str__(self) -> str:
        where = self.outputs[0] if len(self.outputs) == 1 else f"{len(self.outputs):,} files"
        earlier = f", {self.resumed_rows:,} of them from an earlier run" * bool(self.resumed_rows)
        lines = [f"Wrote {self.rows:,} rows to {where} in {self.seconds:,.1f} s{earlier}."]
        lines.append(flags_in_words(self.flags, self.flag_files))
        if self.guarded_formulas:
            lines.append(
                f"Cells that a spreadsheet would run as formulas: {self.guarded_formulas:,}. They "
                "begin with ' now, unless you pass --no-formula-guard."
            )
        if self.passed_over:
            lines.append(f"Passed over, and not translated: {some_of(self.passed_over)}.")
        return "\n".join(lines)


def flags_in_words(flags: Mapping[str, int], files: list[str]) -> str:
    see = f" See {some_of(files)}." * bool(files)
    return f"Flags: {sum(flags.values()):,} ({counted(flags)}).{see}" if flags else "Flags: none."


def counted(reasons: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {reason}" for reason, count in Counter(reasons).most_common())


def some_of(names: list[str]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3:,} more" if len(names) > 3 else "")
