"""The languages that a job was asked for, and a glossary for each target."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

AUTO = "auto"


@dataclass(frozen=True)
class LanguageChoice:
    source: str | None  # None is the model's own
    targets: Sequence[str]  # and so are none

    @classmethod
    def of(cls, source: Any, targets: Any, has_model: bool) -> "LanguageChoice":
        """`targets` is a code, several with commas between them, or a list of those."""
        given = [] if targets is None else [targets] if isinstance(targets, str) else targets
        if not isinstance(given, Sequence) or not all(isinstance(each, str) for each in given):
            raise TypeError(f"Target languages are given as codes, not as {targets!r}.")
        codes = [code.strip() for each in given for code in each.split(",") if code.strip()]
        if not codes and (targets is not None or not has_model):
            raise ValueError("Name the target language with --to.")
        if odd := [code for code in codes if re.search(r"[/\\\x00-\x1f]|^\.", code)]:
            raise ValueError(f"{odd[0]!r} is no language's code.")
        is_detected = str(source).lower() == AUTO or (source is None and not has_model)
        return cls(AUTO if is_detected else source, list(dict.fromkeys(codes)))

    @property
    def detects(self) -> bool:
        return self.source == AUTO

    def description(self, chooses: bool) -> dict[str, Any]:
        """Empty for one pair of a named model, since that is among the model's settings."""
        if len(self.targets) < 2 and not self.detects and not chooses:
            return {}
        model = "each pair's own" if chooses else "named"
        return {"--from": self.source, "--to": list(self.targets), "--model": model}
