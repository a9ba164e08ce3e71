"""An evaluation as one HTML page, which loads nothing and runs nothing."""

import math
from collections.abc import Iterator, Sequence
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

import jinja2

from accel_pipelines.evaluation.results import Evaluation, ModelResult

_LEFT, _RIGHT, _TOP, _BOTTOM = 60, 700, 20, 300  # the plot's edges, within the picture
_SHOWN_TEXTS, _FEWEST_CHARACTERS = 25, 20
_LEAST_RANGE = 4  # in chrF, so that noise does not fill the plot


class _Axis(NamedTuple):
    ticks: list[float]
    start: int
    end: int

    def place(self, value: float) -> float:
        share = (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0])
        return round(self.start + share * (self.end - self.start), 1)


def _round_ticks(low: float, high: float) -> list[float]:
    """About five, which take in both."""
    power = 10 ** math.floor(math.log10(rough := (high - low) / 6))
    step = next(each * power for each in (1, 2, 5, 10) if each * power >= rough)
    return [round(n * step, 9) for n in range(math.floor(low / step), math.ceil(high / step) + 1)]


def _interval(result: ModelResult, first: ModelResult) -> tuple[float, float]:
    own = result.chrf_difference
    return (first.chrf + own.low, first.chrf + own.high) if own else (result.chrf, result.chrf)


def _telling_texts(evaluation: Evaluation) -> Iterator[int]:
    """Those on which the models' scores lie furthest apart, or one model's lowest."""

    def rank(at: int) -> tuple[bool, float]:
        scores = [each.chrf_by_text[at] for each in evaluation.results]
        gap = max(scores) - min(scores) if scores[1:] else 100 - scores[0]
        return len(evaluation.sources[at]) >= _FEWEST_CHARACTERS and gap > 0, gap

    places = {text: at for at, text in enumerate(evaluation.sources)}.values()
    return (at for at in sorted(places, key=rank, reverse=True)[:_SHOWN_TEXTS] if rank(at)[1] > 0)


def _axes(results: Sequence[ModelResult]) -> tuple[_Axis, _Axis]:
    scores = [end for each in results for end in (each.chrf, *_interval(each, results[0]))]
    margin = max(_LEAST_RANGE - (max(scores) - min(scores)), 1) / 2
    fastest = max(each.texts_per_second for each in results)
    return (
        _Axis(_round_ticks(0, 1.05 * fastest), _LEFT, _RIGHT),
        _Axis(_round_ticks(min(scores) - margin, max(scores) + margin), _BOTTOM, _TOP),
    )


def write_page(file: Path, evaluation: Evaluation) -> None:
    source = files("accel_pipelines.evaluation").joinpath("page.html.jinja").read_text("utf-8")
    template = jinja2.Template(source, autoescape=True, undefined=jinja2.StrictUndefined)
    speed, quality = _axes(results := evaluation.results)
    page = template.render(
        evaluation=evaluation,
        speed=speed,
        quality=quality,
        intervals=[_interval(each, results[0]) for each in results],
        texts=list(_telling_texts(evaluation)),
    )
    file.write_text(page, encoding="utf-8", errors="xmlcharrefreplace")
