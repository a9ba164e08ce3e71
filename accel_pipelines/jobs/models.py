"""A job's models, one for each pair of languages, as its workers hold them.

A job queues and stores what it asks of a model by a key: the pair's prefix, and then a query's key.
To have a translation scored, that follows the key.
"""

import json
from collections.abc import Sequence

from accel_pipelines.jobs.steps import END_OF_PREFIX, TO_SCORE
from accel_pipelines.loading.tokenizer import pickled_without_files
from accel_pipelines.pipelines.sentence_model import Output, SentenceModel


def prefix_of(key: str) -> str:
    return key[: key.find(END_OF_PREFIX) + 1]


class Models(dict[str, SentenceModel]):
    """By prefix. That of a job's only model is empty."""

    def translate(self, keys: Sequence[str]) -> list[Output]:
        groups: dict[tuple[str, bool], list[str]] = {}
        for key in keys:
            groups.setdefault((prefix_of(key), TO_SCORE in key), []).append(key)
        outputs: dict[str, Output] = {}
        for (prefix, is_scored), own in groups.items():
            model, queries = self[prefix], [key[len(prefix) :] for key in own]
            if is_scored:
                pairs = [query.partition(TO_SCORE)[::2] for query in queries]
                found = [Output(json.dumps(signs)) for signs in model.assess(pairs)]
            else:
                found = model.translate(queries)
            outputs.update(zip(own, found, strict=True))
        return [outputs[key] for key in keys]

    def pickled(self) -> bytes:
        """With the weights, so that another machine needs no files. Pairs share theirs."""
        for model in self.values():
            model.load_weights()
        return pickled_without_files(self)
