"""Chooses the models that a job takes when none is named, by their published scores."""

import csv
from collections import defaultdict
from collections.abc import Collection
from fnmatch import fnmatchcase
from functools import cache
from importlib.resources import files
from typing import NamedTuple

from accel_pipelines.languages.codes import base_language, standard_tag, written_form
from accel_pipelines.languages.conversion import conversion_between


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


ENGLISH = "en"
_FLOOR = 35  # chrF
_DENSE_FLOOR, _DENSE = 25, ("ja", "ko", "zh")  # As good a text scores less in these scripts.
_POINTS_PER_GIGABYTE = 2
_LARGE = 2000  # megabytes. Such a model is for pairs that no smaller one can do.
_OTHERS = (
    "Name a model with --model, such as google/madlad400-3b-mt (Apache 2.0), or "
    "facebook/nllb-200-distilled-600M (not for commercial use)."
)


class Hop(NamedTuple):
    model: str
    source: str
    target: str
    revision: str | None = None
    written: str | None = None  # what the model is told, if its output is converted to `target`


def default_hops(source: str, target: str, broken: Collection[str] = ()) -> list[Hop]:
    """One model, or two that go through English. It takes none of the `broken` ones."""
    if base_language(source) == base_language(target):
        raise ValueError(f"No default model turns {source} into {target}.")
    if conversion_between(usual := base_language(target), target):
        # OPUS-MT scores 30 chrF into simplified Chinese, and 18 when it is told traditional.
        *first, last = default_hops(source, usual, broken)
        return [*first, last._replace(target=target, written=usual)]
    if (direct := _best(source, target, broken)) is not None:
        return [direct]
    hops = []
    for one, other in (source, ENGLISH), (ENGLISH, target):
        if written_form(one) != written_form(other):
            if (hop := _best(one, other, broken)) is None:
                raise ValueError(f"{_obstacle(one, other, broken)} {_OTHERS}")
            hops.append(hop)
    if len(hops) == 2 and hops[0].model == hops[1].model:
        return [hops[0]._replace(target=target)]
    return hops


def _listed(source: str, target: str) -> list[Candidate]:
    return candidates().get((written_form(source), written_form(target)), [])


def _floor(target: str) -> int:
    return _DENSE_FLOOR if base_language(target) in _DENSE else _FLOOR


def _best(source: str, target: str, broken: Collection[str]) -> Hop | None:
    def rank(each: Candidate) -> tuple[bool, float]:
        cost = _POINTS_PER_GIGABYTE * each.megabytes / 1000
        return each.megabytes > _LARGE, cost - (each.chrf or 0)

    sound = [
        each
        for each in _listed(source, target)
        if each.model not in broken and (each.chrf or 0) >= _floor(target)
    ]
    best = min(sound, key=rank, default=None)
    return best and Hop(best.model, source, target, best.revision)


def _obstacle(source: str, target: str, broken: Collection[str]) -> str:
    if not (listed := _listed(source, target)):
        code = source if written_form(target) == ENGLISH else target
        known = "" if standard_tag(code) else ", which is no language's code"
        return f"No default model has {code!r}{known}."
    start = f"No default model is good enough for {source} to {target}"
    if failed := [each.model for each in listed if each.model in broken]:
        return f"{start}, since {' and '.join(failed)} gave broken output."
    best = max(listed, key=lambda each: each.chrf or 0)
    if best.chrf is None:
        return f"{best.model} has {source} to {target}, but no published score to trust it by."
    return f"{start}: {best.model} scores {best.chrf:.1f} chrF, and the floor is {_floor(target)}."
