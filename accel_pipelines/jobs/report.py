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
        if self.flags:
            see = f" See {_some(self.flag_files)}." * bool(self.flag_files)
            lines.append(f"Flags: {sum(self.flags.values()):,} ({counted(self.flags)}).{see}")
        else:
            lines.append("Flags: none.")
        if self.guarded_formulas:
            lines.append(
                f"Cells that a spreadsheet would run as formulas: {self.guarded_formulas:,}. They "
                "begin with ' now, unless you pass --no-formula-guard."
            )
        if self.passed_over:
            lines.append(f"Passed over, and not translated: {_some(self.passed_over)}.")
        return "\n".join(lines)


def counted(reasons: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {reason}" for reason, count in Counter(reasons).most_common())


def _some(names: list[str]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3:,} more" if len(names) > 3 else "")
