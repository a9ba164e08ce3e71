"""What a text worker does: a chunk of records, in steps between which it needs the model.

It has no weights, no state and no memory. A record that needs more goes back to the job.
"""

import pickle
import time
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

from accel_pipelines.jobs.record_texts import RecordTexts, record_task
from accel_pipelines.jobs.workers.shipping import Receiver
from accel_pipelines.translate.model import Output
from accel_pipelines.translate.routing import TargetTerm
from accel_pipelines.translate.tasks import Request, TranslationTask, together
from accel_pipelines.translate.translator import Translator
from accel_pipelines.translate.units import as_stored


class StepResult(NamedTuple):
    seconds: float  # of the worker's CPU
    requests: list[tuple[Any, ...]]  # packed
    # At the chunk's end:
    stored: list[str | None] | None = None  # each record's translations, unless it goes back
    used_terms: Sequence[TargetTerm] = ()
    matched_patterns: Sequence[str] = ()


class _Chunk(NamedTuple):
    translator: Translator
    task: TranslationTask[list[str | None]]
    requests: list[Request]


class TextWorker:
    """Named tuples are slow to pickle, so they come and go as plain ones."""

    _translator: Translator

    def __init__(self) -> None:
        self._receiver, self._chunks = Receiver(), dict[int, _Chunk]()

    def answer(self, message: bytes) -> bytes:
        method, *arguments = pickle.loads(message)
        return pickle.dumps(getattr(self, method)(*arguments))

    def load(self, pieces: Sequence[bytes], translator: bytes) -> None:
        """Chunks that are open keep the earlier one."""
        self._receiver.add(pieces)
        self._translator = self._receiver.unpickled(translator)

    def begin(self, number: int, records: Sequence[tuple[Any, ...]]) -> StepResult:
        tasks = [_stored(self._translator, RecordTexts.unpacked(each)) for each in records]
        return self._step(number, _Chunk(self._translator, together(tasks), []), None)

    def go_on(self, number: int, answers: Sequence[Any]) -> StepResult:
        chunk = self._chunks.pop(number)
        pairs = zip(chunk.requests, answers, strict=True)
        found = {own: Output(*each) if own.task == "translate" else each for own, each in pairs}
        return self._step(number, chunk, found)

    def _step(self, number: int, chunk: _Chunk, answers: Any) -> StepResult:
        start = time.thread_time()
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("error", UserWarning)  # The job's own process must give it.
                requests = list(dict.fromkeys(chunk.task.send(answers)))
        except StopIteration as stop:
            terms = chunk.translator.router.take_used_terms()
            patterns = chunk.translator.options.protection.matched
            return StepResult(time.thread_time() - start, [], stop.value, [*terms], [*patterns])
        self._chunks[number] = chunk._replace(requests=requests)
        return StepResult(time.thread_time() - start, [each.packed() for each in requests])


def _stored(translator: Translator, texts: RecordTexts) -> TranslationTask[str | None]:
    try:
        return as_stored((yield from record_task(texts, translator)))
    except Exception:  # A true error comes again where the job does the record itself.
        return None
