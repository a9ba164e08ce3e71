"""The pairs of languages that the server has, and the model for each."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from typing import Any

from accel_pipelines.jobs.language_choice import LanguageChoice
from accel_pipelines.languages.codes import fitting, same_variety, standard_tag
from accel_pipelines.languages.defaults import ENGLISH, Hop
from accel_pipelines.languages.names import name_of, tag_of
from accel_pipelines.pipelines.sentence_model import SentenceModel
from accel_pipelines.pipelines.translation import language_pairs, sentence_model
from accel_pipelines.server.limits import Refusal

_LIBRETRANSLATES_OWN = {"zt": "zh-Hant", "pb": "pt-BR"}


class Pairs:
    """Implements `Provider`. A pair goes to the first model that has it."""

    chooses = True

    def __init__(
        self, pipelines: Mapping[str, Any], sources: Sequence[str], targets: Sequence[str]
    ) -> None:
        """`pipelines` are by name. Without `sources` or `targets`, a model has all of its own."""
        self._pipelines = pipelines
        self._models: dict[str, dict[str, str]] = {}  # by target, and then by source
        self.first_of_each: list[tuple[str, str]] = []
        for name, pipe in pipelines.items():
            own = language_pairs(pipe, sources, targets)
            new = [(one, other) for one, other in own if one not in self._models.get(other, ())]
            if not new:
                cause = "only pairs that an earlier model has" if own else "no pair to serve"
                raise ValueError(f"{name} has {cause}. Check --from and --to, or name them.")
            self.first_of_each.append(min(new, key=lambda pair: pair[0] != ENGLISH))
            for source, target in new:
                self._models.setdefault(target, {})[source] = name
        self.targets = list(self._models)
        self.sources = list({source: None for own in self._models.values() for source in own})
        for option, given, found in ("from", sources, self.sources), ("to", targets, self.targets):
            if missing := [code for code in given if code not in found]:
                raise ValueError(f"No model translates {option} {missing[0]!r}.")

    def sources_of(self, target: str) -> Collection[str]:
        return self._models[self.target_for(target)].keys()

    def target_for(self, code: str) -> str:
        if (target := _nearest(code, self.targets)) is None:
            raise Refusal(400, f"{code!r} is not supported as a target. See /languages.")
        return target

    def targets_of(self, source: str) -> list[str]:
        return [target for target, sources in self._models.items() if source in sources]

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
        target = self.target_for(target)
        return [Hop(self._models[target][own], own, target)]

    def open(self, hop: Hop) -> SentenceModel:
        languages = {"src_lang": hop.source, "tgt_lang": hop.target}
        return sentence_model(self._pipelines[hop.model], languages)


def unsupported(source: str, target: str) -> Refusal:
    return Refusal(400, f"{source!r} to {target!r} is not supported. See /languages.")


def language_name(code: str) -> str:
    with suppress(ValueError):
        return name_of(tag_of(code, "language"))
    return code


def _nearest(code: str, choices: Collection[str]) -> str | None:
    return code if code in choices else next(iter(fitting(code, choices)), None)
