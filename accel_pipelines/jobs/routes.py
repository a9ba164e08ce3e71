"""A translator for each pair of languages that a job meets."""

import threading
from collections.abc import Mapping

from accel_pipelines.errors import warn
from accel_pipelines.jobs.environment import environment
from accel_pipelines.jobs.language_choice import LanguageChoice
from accel_pipelines.jobs.models import Models
from accel_pipelines.jobs.providers import Provider
from accel_pipelines.jobs.state import State
from accel_pipelines.jobs.steps import END_OF_PREFIX
from accel_pipelines.jobs.text.glossary import Glossary
from accel_pipelines.jobs.text.translator import TextTranslator
from accel_pipelines.languages.codes import same_variety
from accel_pipelines.languages.defaults import Hop
from accel_pipelines.loading.digests import digest_of


class Routes:
    def __init__(
        self,
        provider: Provider,
        languages: LanguageChoice,
        glossaries: Mapping[str | None, Glossary],
        split: bool,
        assesses: bool = False,
        state: State | None = None,
        restart: bool = False,
    ) -> None:
        """It opens the models that it is sure to need, so that a changed setting shows at once."""
        self._provider, self._glossaries, self._split = provider, glossaries, split
        self._assesses, self._state, self._restart = assesses, state, restart
        self.detects = languages.detects
        self.source = None if self.detects else languages.source
        self.models, self.sole = Models(), None
        self._is_sole = not languages.description(provider.chooses)
        self._translators: dict[tuple[str | None, str | None], TextTranslator | None] = {}
        self._scopes: dict[str, str] = {}
        self._lock = threading.Lock()  # A server's requests share it.
        # By the pair's name. Those of earlier runs keep their models, which must be unchanged.
        stored = state.routes if state and not self._is_sole else {}
        self._hops = {name: [Hop(*hop) for hop in hops] for name, hops in stored.items()}
        for hop in (hop for hops in self._hops.values() for hop in hops):
            self._open(hop)
        if self._is_sole:
            self.sole = self._translator(self.source, next(iter(languages.targets), None))
        for target in () if self._is_sole or self.detects else languages.targets:
            if not self.is_copied(self.source, target):
                self._translators[self.source, target] = self._translator(self.source, target)

    def between(self, source: str | None, target: str | None) -> TextTranslator | None:
        """None if no model has a detected source."""
        if self.sole is not None:
            return self.sole
        with self._lock:
            if (source, target) not in self._translators:
                try:
                    self._hops.get(_name_of(source, target)) or self._provider.hops(source, target)
                except ValueError:
                    self._translators[source, target] = None
                else:
                    self._translators[source, target] = self._translator(source, target)
        return self._translators[source, target]

    def is_copied(self, source: str | None, target: str | None) -> bool:
        """With one named pair the model decides, since it may turn a language into itself."""
        return not self._is_sole and bool(source and target and same_variety(source, target))

    def language_of_source(self, target: str | None) -> str | None:
        """As far as it is known without detecting it."""
        if self.detects or self.is_copied(self.source, target):
            return self.source
        translator = self.between(self.source, target)
        return translator.source if translator else None

    @property
    def chosen(self) -> dict[str, list[str]]:
        """The default models' names, by pair."""
        named = {name: [hop.model for hop in hops] for name, hops in self._hops.items()}
        return named if self._provider.chooses else {}

    def scope_of(self, prefix: str) -> str:
        """A digest of a model and its settings."""
        if prefix not in self._scopes:
            self._scopes[prefix] = digest_of(sorted(self.models[prefix].description().items()))
        return self._scopes[prefix]

    def scopes(self) -> dict[str, str]:
        return {
            f"the model for {_name_of(model.source, model.target_name)}": self.scope_of(prefix)
            for prefix, model in self.models.items()
        }

    def _translator(self, source: str | None, target: str | None) -> TextTranslator:
        name = _name_of(source, target)
        hops = self._hops[name] = self._hops.get(name) or self._provider.hops(source, target)
        first, *others = map(self._open, hops)
        if self._state is not None and not self._is_sole:
            self._state.note_routes(self._hops)
        glossary, onward = self._glossaries.get(target) or self._glossaries[None], None
        for last in others:  # The first hop sets the terms in, and the second must leave them.
            glossary = glossary.without_heading(self.models[first].source, self.models[last].target)
            kept = Glossary({fixed or term: None for term, fixed in glossary.terms.items()})
            onward = TextTranslator(self.models[last], kept, self._split, last, self._assesses)
        model = self.models[first]
        return TextTranslator(model, glossary, self._split, first, self._assesses, onward)

    def _open(self, hop: Hop) -> str:
        """Returns the model's prefix."""
        pair = _name_of(hop.source, hop.target)
        prefix = "" if self._is_sole else pair + END_OF_PREFIX
        if prefix in self.models:
            return prefix
        model = self._provider.open(hop)
        for other in self.models.values():
            if other.source == model.source and other.is_told_the_same_as(model):
                raise ValueError(
                    f"The model is told the same for {other.target_name} and {model.target_name}, "
                    "so both would get one language. A prompt needs {target_language} for that."
                )
        if self._assesses and not model.can_assess and not self.models:
            warn("This pipeline cannot score translations, so the review ranks by flags alone.")
        if self._state is not None:
            group = "model" if self._is_sole else f"model for {pair}"
            self._state.agree(group, description := model.description(), self._restart)
            self._scopes[prefix] = digest_of(sorted(description.items()))
            if not self.models:
                self._state.note_environment(environment(model.device_type))
        self.models[prefix] = model
        return prefix


def _name_of(source: str | None, target: str | None) -> str:
    return f"{source or 'its source'} to {target or 'its target'}"
