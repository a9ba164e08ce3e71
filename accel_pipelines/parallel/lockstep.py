"""Plain functions as coroutines, so that the slow calls deep within them can be made together."""

from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from contextvars import copy_context
from typing import Any, TypeVar

from greenlet import getcurrent, greenlet

_Result = TypeVar("_Result")


def in_lockstep(
    tasks: Sequence[Callable[[Callable[[Any], Any]], _Result]],
    answer_all: Callable[[list[Any]], Sequence[Any]],
) -> list[_Result]:
    """Each task gets a function to ask with. Once all wait or are done, their questions go to
    `answer_all` at once. All of it runs in this thread, in a fixed order."""
    ask, results = getcurrent().switch, {}
    going = {index: greenlet(task) for index, task in enumerate(tasks)}
    for each in going.values():
        each.gr_context = copy_context()
    answers: Sequence[Any] = [ask] * len(tasks)
    try:
        while going:
            questions = []
            for (index, each), answer in zip(list(going.items()), answers, strict=True):
                found = each.switch(answer)
                if each.dead:
                    results[index] = found
                    del going[index]
                else:
                    questions.append(found)
            answers = answer_all(questions) if questions else ()
    finally:
        for each in filter(None, going.values()):  # Their `with` blocks must end now, not later.
            with suppress(CancelledError):
                each.throw(CancelledError)
    return [results[index] for index in range(len(tasks))]
