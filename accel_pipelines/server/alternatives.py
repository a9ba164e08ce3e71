"""Other translations: a text goes through all its steps again, with each of a search's beams."""

import sys
from collections.abc import Sequence

from accel_pipelines.translate.batching.executors import Done, Executor, Models, Take
from accel_pipelines.translate.model import Output, Query, TranslationModel


class Beams(Executor):
    """It answers with the outputs of one `rank`, from one search for all."""

    def __init__(self, models: Models, count: int) -> None:
        self._models, self._count, self.rank = models, count, 0
        self._found: dict[TranslationModel, dict[Query, list[Output]]] = {}

    def run(self, take: Take) -> Done | None:
        batch = take(sys.maxsize)
        return (batch, self._models.answers(batch, self._outputs)) if batch else None

    def _outputs(self, model: TranslationModel, queries: Sequence[Query]) -> list[Output]:
        found = self._found.setdefault(model, {})
        if new := [each for each in queries if each not in found]:
            found.update(zip(new, model.alternatives(new, self._count), strict=True))
        return [found[each][self.rank] for each in queries]
