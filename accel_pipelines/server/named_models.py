"""The pairs of the models that `--model` names."""

from collections.abc import Mapping, Sequence
from itertools import product

from accel_pipelines.languages.codes import base_language
from accel_pipelines.languages.defaults import ENGLISH, Hop
from accel_pipelines.server.pairs import Pair, Pairs
from accel_pipelines.translate.model import ModelWithPairs, TranslationModel


class NamedModels(Pairs):
    """A pair goes to the first model that has it, or else through English."""

    def __init__(
        self, models: Mapping[str, ModelWithPairs], sources: Sequence[str], targets: Sequence[str]
    ) -> None:
        """`models` are by name. Without `sources` or `targets`, a model has all of its own."""
        self._models = models
        self._hops: dict[Pair, list[Hop]] = {}
        into_english: dict[str, Hop] = {}
        from_english: dict[str, Hop] = {}
        has_pairs = set()
        for name, model in models.items():
            own = model.pairs(sources, targets)
            has_pairs |= {name} if own else set()
            for pair in own:
                self._hops.setdefault(pair, [Hop(name, *pair)])
            # --from and --to need not name English for it to stand between them.
            for source, target in [*own, *(model.pairs(sources, []) if targets else [])]:
                if target == ENGLISH:
                    into_english.setdefault(source, Hop(name, source, target))
            for source, target in [*own, *(model.pairs([], targets) if sources else [])]:
                if source == ENGLISH:
                    from_english.setdefault(target, Hop(name, source, target))
        for first, second in product(into_english.values(), from_english.values()):
            if len({*map(base_language, [first.source, ENGLISH, second.target])}) == 3:
                self._hops.setdefault((first.source, second.target), [first, second])
        firsts = [self._first_pair_of(name, name in has_pairs) for name in models]
        super().__init__(list(self._hops), sources, targets, firsts)

    def _first_pair_of(self, name: str, has_pairs: bool) -> Pair:
        own = [pair for pair, hops in self._hops.items() if any(h.model == name for h in hops)]
        if not own:
            cause = "only pairs that an earlier model has" if has_pairs else "no pair to serve"
            raise ValueError(f"{name} has {cause}. Check --from and --to, or name them.")
        return min(own, key=lambda pair: pair[0] != ENGLISH)

    def _hops_of(self, source: str, target: str) -> list[Hop]:
        return self._hops[source, target]

    def open(self, hop: Hop) -> TranslationModel:
        return self._models[hop.model].for_pair(hop.source, hop.target)
