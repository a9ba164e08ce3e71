"""The server's pairs of languages, of named or default models, and the one that a request means."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from itertools import product
from string import ascii_lowercase
from typing import Any

from accel_pipelines.common.wording import Option
from accel_pipelines.languages.codes import (
    base_language,
    fitting,
    is_listed,
    same_variety,
    standard_tag,
)
from accel_pipelines.languages.defaults import ENGLISH, Hop, default_hops
from accel_pipelines.languages.names import name_of, tag_of
from accel_pipelines.providers.defaults import DefaultModels
from accel_pipelines.server.limits import Refusal
from accel_pipelines.translate.interfaces import LanguageChoice
from accel_pipelines.translate.model import ModelWithPairs, TranslationModel

_Pair = tuple[str, str]
_LIBRETRANSLATES_OWN = {"zt": "zh-Hant", "pb": "pt-BR"}


class Pairs(ABC):
    """Implements `Provider`."""

    chooses = True

    def __init__(
        self,
        pairs: Sequence[_Pair],
        sources: Sequence[str],
        targets: Sequence[str],
        tried_at_start: Sequence[_Pair],
    ) -> None:
        """Each of `sources` and `targets` must be in a pair."""
        self._sources: dict[str, dict[str, None]] = {}  # by target
        for source, target in pairs:
            self._sources.setdefault(target, {})[source] = None
        self.targets = list(self._sources)
        self.sources = list({source: None for own in self._sources.values() for source in own})
        for option, given, found in ("from", sources, self.sources), ("to", targets, self.targets):
            if missing := [code for code in given if code not in found]:
                raise ValueError(f"No model translates {option} {missing[0]!r}.")
        self.tried_at_start = tried_at_start
        self.first = min(tried_at_start[:1] or pairs, key=lambda pair: pair[0] != ENGLISH)

    @abstractmethod
    def _hops_of(self, source: str, target: str) -> list[Hop]: ...

    @abstractmethod
    def open(self, hop: Hop) -> TranslationModel: ...

    def listed(self, code: str) -> str:
        """As `/languages` spells it, if it has that language."""
        return _nearest(code, self.sources) or _nearest(code, self.targets) or code

    def sources_of(self, target: str) -> Collection[str]:
        return self._sources[self.target_for(target)].keys()

    def target_for(self, code: str) -> str:
        if (target := _nearest(code, self.targets)) is None:
            raise Refusal(400, f"{code!r} is not supported as a target. See /languages.")
        return target

    def targets_of(self, source: str) -> list[str]:
        return [target for target, sources in self._sources.items() if source in sources]

    def resolved(self, source: str | None, target: str) -> tuple[str | None, str] | None:
        """None if they are one language, which no model is to change. The target keeps its region,
        for the memory and for a file that names its language."""
        source = source and _LIBRETRANSLATES_OWN.get(source, source)
        target = _LIBRETRANSLATES_OWN.get(target, target)
        if (
            source
            and same_variety(source, target)
            and _nearest(source, self.sources + self.targets)
        ):
            return None
        if target != (served := self.target_for(target)):
            target = standard_tag(target) or served
        if source is None:
            return None, target
        if (own_source := _nearest(source, self.sources_of(target))) is None:
            raise unsupported(source, target)
        return own_source, target

    def check(self, languages: LanguageChoice) -> str | None:
        return languages.targets[0]

    def hops(self, source: str | None, target: str | None) -> list[Hop]:
        assert source and target
        if (own := _nearest(source, self.sources_of(target))) is None:
            raise ValueError(source)
        return self._hops_of(own, self.target_for(target))


def unsupported(source: str, target: str) -> Refusal:
    return Refusal(400, f"{source!r} to {target!r} is not supported. See /languages.")


def language_name(code: str) -> str:
    with suppress(ValueError):
        return name_of(tag_of(code, "language"))
    return code


def _nearest(code: str, choices: Collection[str]) -> str | None:
    return code if code in choices else next(iter(fitting(code, choices)), None)


class NamedModels(Pairs):
    """A pair goes to the first model that has it, or else through English."""

    def __init__(
        self, models: Mapping[str, ModelWithPairs], sources: Sequence[str], targets: Sequence[str]
    ) -> None:
        """`models` are by name. Without `sources` or `targets`, a model has all of its own."""
        self._models = models
        self._hops: dict[_Pair, list[Hop]] = {}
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

    def _first_pair_of(self, name: str, has_pairs: bool) -> _Pair:
        own = [pair for pair, hops in self._hops.items() if any(h.model == name for h in hops)]
        if not own:
            cause = "only pairs that an earlier model has" if has_pairs else "no pair to serve"
            raise ValueError(
                f"{name} has {cause}. Check {Option.FROM} and {Option.TO}, or name them."
            )
        return min(own, key=lambda pair: pair[0] != ENGLISH)

    def _hops_of(self, source: str, target: str) -> list[Hop]:
        return self._hops[source, target]

    def open(self, hop: Hop) -> TranslationModel:
        return self._models[hop.model].for_pair(hop.source, hop.target)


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
        own_sources = [each for each in sources or codes if _has(each, ENGLISH, self.quality)]
        own_targets = [each for each in targets or codes if _has(ENGLISH, each, self.quality)]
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


def _has(source: str, target: str, quality: str) -> bool:
    try:
        return source == target or default_hops(source, target, quality=quality) is not None
    except ValueError:
        return False
