"""The pairs of languages that the server has, and the one that a request's codes mean."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from contextlib import suppress

from accel_pipelines.languages.codes import fitting, same_variety, standard_tag
from accel_pipelines.languages.defaults import ENGLISH, Hop
from accel_pipelines.languages.names import name_of, tag_of
from accel_pipelines.server.limits import Refusal
from accel_pipelines.translate.interfaces import LanguageChoice
from accel_pipelines.translate.model import TranslationModel

Pair = tuple[str, str]
_LIBRETRANSLATES_OWN = {"zt": "zh-Hant", "pb": "pt-BR"}


class Pairs(ABC):
    """Implements `Provider`."""

    chooses = True

    def __init__(
        self,
        pairs: Sequence[Pair],
        sources: Sequence[str],
        targets: Sequence[str],
        tried_at_start: Sequence[Pair],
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
