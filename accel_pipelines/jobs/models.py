"""A job's models, one for each pair of languages, as its workers hold them."""

from collections.abc import Callable, Sequence

from accel_pipelines.loading.tokenizer import pickled_without_files
from accel_pipelines.translate.model import Output, Query, TranslationModel
from accel_pipelines.translate.requests import Answer, Request


class Models(dict[str, TranslationModel]):
    """By `Request.pair`."""

    def answers(
        self,
        requests: Sequence[Request],
        instead: Callable[[TranslationModel, Sequence[Query]], list[Output]] | None = None,
    ) -> list[Answer]:
        """`instead` takes the place of a model's own `translate`."""
        groups: dict[tuple[str, str], list[Request]] = {}
        for request in requests:
            groups.setdefault((request.pair, request.task), []).append(request)
        answers: dict[Request, Answer] = {}
        for (pair, task), own in groups.items():
            model, found = self[pair], list[Answer]()
            if task == "translate":
                queries = [each.query for each in own]
                found += instead(model, queries) if instead else model.translate(queries)
            else:
                pairs = [(each.query, each.translation) for each in own]
                found += model.score(pairs) if task == "score" else model.align(pairs)
            answers.update(zip(own, found, strict=True))
        return [answers[each] for each in requests]

    def pickled(self) -> bytes:
        """With the weights, so that another machine needs no files. Pairs share theirs."""
        for model in self.values():
            model.load_weights()
        return pickled_without_files(self)
