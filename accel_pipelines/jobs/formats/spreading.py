"""Spreads a translation over the lines that its source had."""

from collections.abc import Sequence
from itertools import accumulate, pairwise

import regex

from accel_pipelines.jobs.text.scripts import UNSPACED
from accel_pipelines.jobs.text.spans import marked_spans, partners

_PLACE = regex.compile(
    rf" +(?![?!:;»])|(?<=[{UNSPACED}\u3001\u3002\uff0c])(?=[{UNSPACED}])(?!\p{{M}})"
)
_PAUSE = regex.compile(r"[\p{Term}…][\p{QMark})]?$")
_PULL_OF_A_PAUSE = 0.15  # of the text's length


def spread(text: str, sources: Sequence[str]) -> list[str]:
    """In proportion, and at a pause where the source broke at one. Late lines may get nothing."""
    spans = marked_spans(text)
    whole = [(span.start, span.end) for span in spans]
    whole += [(one.start, other.end) for one, other in partners(spans).items()]
    places = [
        place.start()
        for place in _PLACE.finditer(text)
        if not any(start < place.start() < end for start, end in whole)
    ]
    lengths, cuts = list(accumulate(map(len, sources))), []
    for at, source in enumerate(sources[:-1]):
        lines_after = len(sources) - at - 2
        if not (choices := places[: max(len(places) - lines_after, 1)]):
            break
        ideal = len(text) * lengths[at] / lengths[-1]
        pull = _PULL_OF_A_PAUSE * len(text) * bool(_PAUSE.search(source))
        costs = [
            abs(place - ideal) - pull * bool(_PAUSE.search(text, max(place - 2, 0), place))
            for place in choices
        ]
        best = costs.index(min(costs))
        cuts.append(choices[best])
        places = places[best + 1 :]
    parts = [text[start:end].strip() for start, end in pairwise([0, *cuts, len(text)])]
    return parts + [""] * (len(sources) - len(parts))
