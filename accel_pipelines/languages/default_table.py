"""Reads the data files that list the candidates for a default model."""

import csv
from collections import defaultdict
from fnmatch import fnmatchcase
from functools import cache
from importlib.resources import files
from typing import NamedTuple


class Candidate(NamedTuple):
    model: str
    chrf: float | None = None  # from 0 to 100
    licence: str = ""
    megabytes: int = 0
    revision: str | None = None

    def __str__(self) -> str:
        size = self.megabytes
        amount = f"{size / 1000:.1f} GB" if size >= 1000 else f"{size} MB"
        facts = ", ".join(filter(None, [f"about {amount}" * bool(size), self.licence]))
        return f"{self.model} ({facts})" if facts else self.model


@cache
def _rows(name: str) -> list[dict[str, str]]:
    lines = (files("accel_pipelines.languages") / name).read_text(encoding="utf-8").splitlines()
    return list(csv.DictReader(line for line in lines if not line.startswith("#")))


def described(model: str, chrf: float | None = None) -> Candidate:
    for row in _rows("default_models.csv"):
        if fnmatchcase(model, row["pattern"]):
            size, revision = int(row["megabytes"]), row["revision"] or None
            return Candidate(model, chrf, row["licence"], size, revision)
    return Candidate(model, chrf)


@cache
def candidates() -> dict[tuple[str, str], list[Candidate]]:
    """By source and target, each as `written_form` gives it."""
    found = defaultdict(list)
    for row in _rows("default_scores.csv"):
        chrf = 100 * float(row["chrf"]) if row["chrf"] else None
        found[row["source"], row["target"]].append(described(row["model"], chrf))
    return dict(found)
