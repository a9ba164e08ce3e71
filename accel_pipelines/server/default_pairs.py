"""The pairs of the default models, for a server without `--model`."""

import threading
from collections.abc import Mapping, Sequence
from itertools import product
from string import ascii_lowercase
from typing import Any

from accel_pipelines.languages.codes import is_listed
from accel_pipelines.languages.defaults import ENGLISH, Hop, default_hops
from accel_pipelines.providers.defaults import DefaultModels
from accel_pipelines.server.pairs import Pairs
from accel_pipelines.translate.model import TranslationModel

_VARIETIES = "pt-BR", "zh-Hant"  # LibreTranslate's clients offer them as languages.


class DefaultPairs(Pairs, DefaultModels):
    """A model is loaded for the first request that needs it, unless both lists are given."""

    is_for_one_job = False

    def __init__(
        self, keywords: Mapping[str, Any], sources: Sequence[str], targets: Sequence[str]
    ) -> None:
        """`keywords` are `pipeline`'s."""
        DefaultModels.__init__(self, keywords, announces=True)
        self._loading = threading.RLock()  # Two requests may need one model.
        codes = [*filter(is_listed, map("".join, product(ascii_lowercase, repeat=2))), *_VARIETIES]
        own_sources = [each for each in sources or codes if _has(each, ENGLISH)]
        own_targets = [each for each in targets or codes if _has(ENGLISH, each)]
        pairs = [(one, other) for one, other in product(own_sources, own_targets) if one != other]
        Pairs.__init__(self, pairs, sources, targets, pairs if sources and targets else [])

    def _hops_of(self, source: str, target: str) -> list[Hop]:
        return DefaultModels.hops(self, source, target)

    def working_hops(self, source: str | None, target: str | None) -> list[Hop]:
        with self._loading:
            return super().working_hops(source, target)

    def open(self, hop: Hop) -> TranslationModel:
        with self._loading:
            return DefaultModels.open(self, hop)


def _has(source: str, target: str) -> bool:
    try:
        return source == target or default_hops(source, target) is not None
    except ValueError:
        return False
