"""Shows a prompted model how people have translated sentences like the one in hand."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from accel_pipelines.translate.model import Example, Query
from accel_pipelines.translate.near_matches import LEAST_SCORE, similarity
from accel_pipelines.translate.tasks import Request, TranslationTask

MOST_EXAMPLES = 2
_Result = TypeVar("_Result")


def with_examples(
    task: TranslationTask[_Result],
    candidates: Callable[[str], Sequence[Example]],
    takes: Callable[[Query], bool],
) -> TranslationTask[_Result]:
    """A query with terms, and a second try, go without."""

    def shown(request: Request) -> Request:
        query = request.query
        if request.task != "translate" or query.terms or query.insists:
            return request
        scores = {each: similarity(query.text, each[0]) for each in candidates(query.text)}
        near = [each for each, score in scores.items() if score >= LEAST_SCORE]
        # The nearest comes last, beside the sentence.
        query = query._replace(
            examples=tuple(sorted(near, key=scores.__getitem__)[-MOST_EXAMPLES:])
        )
        return request._replace(query=query) if near and takes(query) else request

    answers: Any = None
    while True:
        try:
            asked = {request: shown(request) for request in task.send(answers)}
        except StopIteration as stop:
            return stop.value
        found = yield list(asked.values())
        answers = {request: found[own] for request, own in asked.items()}
