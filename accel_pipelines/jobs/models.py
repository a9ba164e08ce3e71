"""A job's models, one for each pair of languages, as its workers hold them.

A job queues and stores what it asks of a model by a key: the pair's prefix, and then a query's key.
To have a translation scored or aligned, that follows the key.
"""

import json
from collections.abc import Callable, Sequence

from accel_pipelines.jobs.steps import END_OF_PREFIX, TO_ALIGN, TO_SCORE
from accel_pipelines.loading.tokenizer import pickled_without_files
from accel_pipelines.pipelines.sentence_model import Output, SentenceModel


def prefix_of(key: str) -> str:
    return key[: key.find(END_OF_PREFIX) + 1]


class Models(dict[str, SentenceModel]):
    """By prefix. That of a job's only model is empty."""

    def translate(
        self,
        keys: Sequence[str],
        instead: Callable[[SentenceModel, Sequence[str]], list[Output]] | None = None,
    ) -> list[Output]:
        """`instead` takes the place of a model's own `translate`."""
        groups: dict[tuple[str, str], list[str]] = {}
        for key in keys:
            task = next((each for each in (TO_ALIGN, TO_SCORE) if each in key), "")
            groups.setdefault((prefix_of(key), task), []).append(key)
        outputs: dict[str, Output] = {}
        for (prefix, task), own in groups.items():
            model, queries = self[prefix], [key[len(prefix) :] for key in own]
            if task:
                pairs = [query.partition(task)[::2] for query in queries]
                results = model.align(pairs) if task == TO_ALIGN else model.assess(pairs)
                found = [Output(json.dumps(each)) for each in results]
            else:
                found = instead(model, queries) if instead else model.translate(queries)
            outputs.update(zip(own, found, strict=True))
        return [outputs[key] for key in keys]

    def pickled(self) -> bytes:
        """With the weights, so that another machine needs no files. Pairs share theirs."""
        for model in self.values():
            model.load_weights()
        return pickled_without_files(self)
