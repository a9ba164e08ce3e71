"""Chooses the models that a job takes when none is named, by their published scores."""

import csv
import re
from collections import defaultdict
from collections.abc import Collection
from fnmatch import fnmatchcase
from functools import cache
from importlib.resources import files
from typing import NamedTuple

from accel_pipelines.common.imports import transformers_version
from accel_pipelines.common.wording import Option
from accel_pipelines.errors import warn
from accel_pipelines.languages.codes import base_language, standard_tag, written_form
from accel_pipelines.languages.conversion import conversion_between
from accel_pipelines.languages.translator_languages import LANGUAGES_OF

STANDARD_QUALITY, BEST_QUALITY = QUALITIES = "standard", "best"


class Candidate(NamedTuple):
    model: str
    chrf: float | None = None  # from 0 to 100
    licence: str = ""
    megabytes: int = 0
    revision: str | None = None
    transformers: str = ""  # the first version that loads it

    @property
    def is_loadable(self) -> bool:
        needed, installed = (
            [int(number) for number in re.findall(r"\d+", version)[:2]]
            for version in (self.transformers, transformers_version())
        )
        return not installed or needed <= installed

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
            return Candidate(model, chrf, row["licence"], size, revision, row["transformers"])
    return Candidate(model, chrf)


@cache
def candidates() -> dict[tuple[str, str], list[Candidate]]:
    """By source and target, each as `written_form` gives it."""
    found = defaultdict(list)
    for row in _rows("default_scores.csv"):
        chrf = 100 * float(row["chrf"]) if row["chrf"] else None
        found[row["source"], row["target"]].append(described(row["model"], chrf))
    return dict(found)


@cache
def _best_translators() -> dict[Candidate, set[str]]:
    """The best first, each with its languages as `written_form` gives them."""
    rows = [row for row in _rows("default_models.csv") if row["comet"]]
    return {
        described(row["pattern"]): set(map(written_form, LANGUAGES_OF[row["languages"]]))
        for row in sorted(rows, key=lambda row: -float(row["comet"]))
    }


def check_quality(quality: object, has_model: bool) -> None:
    """None leaves it unsaid."""
    if quality is None:
        return
    if quality not in QUALITIES:
        raise ValueError(f"quality must be {' or '.join(map(repr, QUALITIES))}, not {quality!r}.")
    if has_model:
        raise ValueError(
            f"{Option.QUALITY(quality)} chooses the model, so none may be named beside it."
        )
    for each in _best_translators() if quality == BEST_QUALITY else ():
        if not each.is_loadable:
            warn(f"{_too_new(each)}, so {Option.QUALITY('best')} passes over it.")


def _too_new(candidate: Candidate) -> str:
    return f"{candidate.model} needs transformers {candidate.transformers} or later"


ENGLISH = "en"
_FLOOR = 35  # chrF
_DENSE_FLOOR, _DENSE = 25, ("ja", "ko", "zh")  # As good a text scores less in these scripts.
_POINTS_PER_GIGABYTE = 2
_LARGE = 2000  # megabytes. Such a model is for pairs that no smaller one can do.


class Hop(NamedTuple):
    model: str
    source: str
    target: str
    revision: str | None = None
    written: str | None = None  # what the model is told, if its output is converted to `target`


def default_hops(
    source: str, target: str, broken: Collection[str] = (), quality: str = STANDARD_QUALITY
) -> list[Hop]:
    """One model, or two that go through English. It takes none of the `broken` ones."""
    if base_language(source) == base_language(target):
        raise ValueError(f"No default model turns {source} into {target}.")
    if (direct := _best(source, target, broken, quality)) is not None:
        return [direct]
    if conversion_between(usual := base_language(target), target):
        # OPUS-MT scores 30 chrF into simplified Chinese, and 18 when it is told traditional.
        *first, last = default_hops(source, usual, broken, quality)
        return [*first, last._replace(target=target, written=usual)]
    hops = []
    for one, other in (source, ENGLISH), (ENGLISH, target):
        if written_form(one) != written_form(other):
            if (hop := _best(one, other, broken, quality)) is None:
                if quality == BEST_QUALITY:
                    raise ValueError(_none_of_the_best(one, other, broken))
                raise ValueError(f"{_obstacle(one, other, broken)} {_others()}")
            hops.append(hop)
    if len(hops) == 2 and hops[0].model == hops[1].model:
        return [hops[0]._replace(target=target)]
    return hops


def sole_hop(source: str | None, target: str | None, quality: str) -> Hop:
    """For a pipeline, which is one model and no more."""
    if not (isinstance(source, str) and isinstance(target, str)):
        raise ValueError("quality chooses for a pair. Name it as in 'translation_en_to_de'.")
    hop, *others = default_hops(source, target, quality=quality)
    if others or hop.written:
        how = "go through English" if others else "have their script converted"
        raise ValueError(
            f"No one model of quality={quality!r} has {source} to {target}, so texts must {how}. "
            "translate_texts, translate_file and the command translate do that."
        )
    return hop


def _listed(source: str, target: str) -> list[Candidate]:
    return candidates().get((written_form(source), written_form(target)), [])


def _floor(target: str) -> int:
    return _DENSE_FLOOR if base_language(target) in _DENSE else _FLOOR


def _best(source: str, target: str, broken: Collection[str], quality: str) -> Hop | None:
    ranked = (_by_comet if quality == BEST_QUALITY else _by_chrf)(source, target)
    best = next((each for each in ranked if each.model not in broken and each.is_loadable), None)
    return best and Hop(best.model, source, target, best.revision)


def _by_comet(source: str, target: str) -> list[Candidate]:
    pair = {written_form(source), written_form(target)}
    return [each for each, languages in _best_translators().items() if pair <= languages]


def _by_chrf(source: str, target: str) -> list[Candidate]:
    def rank(each: Candidate) -> tuple[bool, float]:
        cost = _POINTS_PER_GIGABYTE * each.megabytes / 1000
        return each.megabytes > _LARGE, cost - (each.chrf or 0)

    sound = [each for each in _listed(source, target) if (each.chrf or 0) >= _floor(target)]
    return sorted(sound, key=rank)


def _none_of_the_best(source: str, target: str, broken: Collection[str]) -> str:
    causes = " and ".join(
        f"{each.model} gave broken output" if each.is_loadable else _too_new(each)
        for each in _by_comet(source, target)
    )
    standard = _best(source, target, broken, STANDARD_QUALITY)
    way_out = f"{Option.QUALITY('standard')} takes {standard.model}." if standard else _others()
    since = f", since {causes}" if causes else ""
    return f"{Option.QUALITY('best')} has no model for {source} to {target}{since}. {way_out}"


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


def _others() -> str:
    return (
        f"Name a model with {Option.MODEL}, such as google/madlad400-3b-mt (Apache 2.0), or "
        "facebook/nllb-200-distilled-600M (not for commercial use)."
    )
