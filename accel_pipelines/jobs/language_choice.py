"""The languages that a job was asked for, and a glossary for each target."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from accel_pipelines.jobs.formats.glossary import glossary_from
from accel_pipelines.jobs.options import LANGUAGE_FIELD
from accel_pipelines.jobs.text.glossary import Glossary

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


def glossary_files(source: Any, targets: Sequence[str]) -> list[str]:
    if not isinstance(source, str | os.PathLike):
        return []
    name = os.fspath(source)
    return [name.replace(LANGUAGE_FIELD, each) for each in targets] or [name]


def glossaries_from(source: Any, targets: Sequence[str]) -> dict[str | None, Glossary]:
    """By target. None has the one that serves them all."""
    if isinstance(source, str | os.PathLike) and LANGUAGE_FIELD in os.fspath(source) and targets:
        return dict(zip(targets, map(glossary_from, glossary_files(source, targets)), strict=True))
    if isinstance(source, Mapping) and any(isinstance(each, Mapping) for each in source.values()):
        if odd := [each for each in source if each not in targets]:
            raise ValueError(f"The glossary has terms for {odd[0]!r}, which is not in tgt_lang.")
        return {target: glossary_from(source.get(target)) for target in targets}
    glossary = glossary_from(source)
    if len(targets) > 1 and not glossary.serves_several_targets():
        raise ValueError(
            "The glossary's translations are in one language, and the job has several. Give each "
            f"a file, and put {LANGUAGE_FIELD} in the name, as in terms.{LANGUAGE_FIELD}.csv."
        )
    return {None: glossary}
