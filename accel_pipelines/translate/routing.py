"""A translator for each pair of languages that a job meets."""

from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from itertools import product

from accel_pipelines.common.digests import digest_of
from accel_pipelines.common.wording import Option
from accel_pipelines.errors import warn
from accel_pipelines.languages.codes import base_language, same_variety, written_form
from accel_pipelines.languages.conversion import as_written_in, conversion_between
from accel_pipelines.languages.defaults import Hop
from accel_pipelines.parallel.cores import ProcessLock
from accel_pipelines.translate.batching.executors import Models
from accel_pipelines.translate.glossary import Glossary
from accel_pipelines.translate.interfaces import (
    DefaultsProvider,
    Journal,
    LanguageChoice,
    Provider,
    TextOptions,
)
from accel_pipelines.translate.protect.tags import Syntax
from accel_pipelines.translate.segment.layout import Reader, prose_of
from accel_pipelines.translate.text_translator import TextTranslator

# A detected language that is not its file's main one gets a default model only within these.
_MOST_SOURCES, _LEAST_SHARE = 6, 0.05
TargetTerm = tuple[str | None, str | None]  # a target, and a term of its glossary


class Router:
    """It lasts as long as its models, and several threads may share it."""

    def __init__(
        self,
        provider: Provider,
        languages: LanguageChoice,
        options: TextOptions,
        journal: Journal | None,
    ) -> None:
        """It opens the models that it is sure to need, so that a changed setting shows at once."""
        self._provider, self._options, self._journal = provider, options, journal
        self._defaults = provider if isinstance(provider, DefaultsProvider) else None
        self._opened: dict[str, Hop] = {}  # by pair
        self._warnings: set[str] = set()
        self.detects = languages.detects
        self.source = None if self.detects else languages.source
        self.models, self.sole = Models(), None
        self._is_sole = not languages.description(provider.chooses)
        self._translators: dict[tuple[str | None, str | None], TextTranslator | None] = {}
        self._readers: dict[tuple[str, str], Reader] = {}  # of the pairs that are converted
        self._scopes: dict[str, str] = {}
        self._lock, self._is_settled = ProcessLock(), False
        self._has_defaults, self._is_snapshot = self._defaults is not None, False
        # By the pair's name. Those of earlier runs keep their models, which must be unchanged.
        stored = journal.routes if journal and not self._is_sole else {}
        self._hops = {name: [Hop(*hop) for hop in hops] for name, hops in stored.items()}
        for hop in (hop for hops in self._hops.values() for hop in hops):
            self._open(hop)
        if self._is_sole:
            self.sole = self._translator(self.source, next(iter(languages.targets), None))
        for target in () if self._is_sole or self.detects else languages.targets:
            if not self.is_copied(self.source, target):
                self._translators[self.source, target] = self._translator(self.source, target)

    def settle(self, sampled: Iterable[Mapping[str, float]], targets: Sequence[str]) -> None:
        """Opens the default models for the languages of all files and columns, and none after that.

        So whether a stray language gets a model does not depend on which texts came before it.
        """
        if self._defaults is None or not self.detects:
            return
        for shares in sampled:
            for source, target in product(shares, targets):
                if shares[source] >= _LEAST_SHARE and base_language(source) != base_language(
                    target
                ):
                    self.between(source, target, shares)
        self._is_settled = True

    @property
    def depends_on_order(self) -> bool:
        """Whether the texts that come first decide which languages get a model."""
        return self._has_defaults and self.detects and not self._is_settled

    @property
    def pairs_met(self) -> int:
        return len(self._translators)

    def snapshot(self) -> "Router":
        """One that knows the pairs so far, and opens no model."""
        other = copy(self)
        del other._provider
        other._defaults, other._journal, other._readers, other._is_snapshot = None, None, {}, True
        return other

    def between(
        self, source: str | None, target: str | None, shares: Mapping[str, float] | None = None
    ) -> TextTranslator | None:
        """None if a detected source gets no model. `shares` are its file's languages'."""
        if self.sole is not None:
            return self.sole
        with self._lock:
            if (source, target) not in self._translators:
                if self._is_snapshot:
                    raise LookupError(f"The job must open {pair_name(source, target)}.")
                is_new = pair_name(source, target) not in self._hops
                if is_new and not self._finds_models(source, target, shares or {}):
                    return None
                self._translators[source, target] = self._translator(source, target)
        return self._translators[source, target]

    def used_for(self, detected: str | None, target: str | None) -> TextTranslator | None:
        """The one that a text has gone through, unless it was copied."""
        source = detected if self.detects else self.source
        if (self.detects and not source) or self.is_copied(source, target):
            return None
        return self.between(source, target)

    def _finds_models(
        self, source: str | None, target: str | None, shares: Mapping[str, float]
    ) -> bool:
        defaults, is_main = self._defaults, source == next(iter(shares), None)
        try:
            hops = self._provider.hops(source, target)
        except ValueError as error:
            return self._give_up(source, target, error if defaults else None)
        if defaults is None:
            return True
        is_rare = bool(shares) and shares.get(str(source), 0) < _LEAST_SHARE
        is_full = len({own[0].source for own in self._hops.values()} - {source}) >= _MOST_SOURCES
        is_full = is_full and defaults.is_for_one_job
        may_load = not self._is_settled and (is_main or not (is_rare or is_full))
        if not may_load and not all(map(defaults.is_loaded, hops)):
            self._warn_once(
                "Texts in a file's rarer languages are copied and flagged, since each would need "
                f"another model. Name one model for them all with {Option.MODEL}."
            )
            return False  # Not for good, since it may be another file's main language.
        try:
            defaults.working_hops(source, target)
        except (OSError, ValueError) as error:
            is_all_lost = is_main and not self.models
            if is_all_lost if defaults.is_for_one_job else isinstance(error, OSError):
                raise
            return self._give_up(source, target, error)
        return True

    def _give_up(self, source: str | None, target: str | None, cause: Exception | None) -> bool:
        self._translators[source, target] = None
        if cause is not None:
            self._warn_once(f"Texts in {source} are copied and flagged. {cause}")
        return False

    def _warn_once(self, message: str) -> None:
        if message not in self._warnings:
            self._warnings.add(message)
            warn(message)

    def is_copied(self, source: str | None, target: str | None) -> bool:
        """With one named pair the model decides, since it may turn a language into itself."""
        if self._is_sole or not source or not target:
            return False
        if same_variety(source, target):
            return True
        # Going through English would reword the text, and still not give the variety.
        if not self._has_defaults or base_language(source) != base_language(target):
            return False
        if conversion_between(source, target):
            self._warn_once(f"From {source} to {target} only the script is converted.")
            return True
        what = "script" if self.lacks_script(source, target) else "spelling and words"
        self._warn_once(
            f"No default model turns {source} into {target}, so those texts are copied, and keep "
            f"their {what}."
        )
        return True

    def variety_of(self, text: str, detected: str, target: str | None) -> str:
        """The script matters only where it is all that may have to change."""
        is_same = self._has_defaults and base_language(detected) == base_language(target or "")
        return as_written_in(prose_of(text), detected) if is_same else detected

    def converted(
        self, text: str, syntax: Syntax, source: str | None, target: str | None
    ) -> str | None:
        """For a pair that is copied. It keeps what a translation would keep."""
        if not (source and target and (conversion := conversion_between(source, target))):
            return None
        if (source, target) not in self._readers:
            glossary = self._options.glossary_for(target).without_heading(source, target)
            self._readers[source, target] = Reader(glossary, self._options.protection)
        layout = self._readers[source, target].layout(text, syntax)
        return layout.converted(conversion)

    def lacks_script(self, source: str | None, target: str | None) -> bool:
        """Of a pair that is copied."""
        return written_form(source or "") != written_form(target or "")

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

    def scope_of(self, pair: str) -> str:
        """A digest of a model and its settings."""
        if pair not in self._scopes:
            self._scopes[pair] = digest_of(sorted(self.models[pair].description().items()))
        return self._scopes[pair]

    def scopes(self) -> dict[str, str]:
        return {
            f"the model for {pair_name(model.source, model.target_name)}": self.scope_of(pair)
            for pair, model in self.models.items()
        }

    def _translator(self, source: str | None, target: str | None) -> TextTranslator:
        name = pair_name(source, target)
        choose = self._defaults.working_hops if self._defaults else self._provider.hops
        first, *others = map(self._open, self._hops.get(name) or choose(source, target))
        # A half that a stopped job had opened keeps its model, whatever is chosen now.
        self._hops[name] = [self._opened[pair] for pair in (first, *others)]
        if self._journal is not None and not self._is_sole:
            self._journal.note_routes(self._hops)
        glossary, onward = self._options.glossary_for(target), None
        for last in others:  # The first hop sets the terms in, and the second must leave them.
            glossary = glossary.without_heading(self.models[first].source, self.models[last].target)
            kept = Glossary({fixed or term: None for term, fixed in glossary.terms.items()})
            onward = TextTranslator(self.models[last], last, kept, self._options, None)
        return TextTranslator(self.models[first], first, glossary, self._options, onward)

    def translators(self) -> dict[tuple[str | None, str | None], TextTranslator]:
        """By source and target."""
        pairs = {**self._translators, (None, None): self.sole}.items()
        return {pair: translator for pair, translator in pairs if translator is not None}

    def loaded_terms(self) -> set[TargetTerm]:
        return {(pair[1], term) for pair, own in self.translators().items() for term in own.terms}

    def take_used_terms(self) -> set[TargetTerm]:
        """Those that texts have had since the last call."""
        used = set[TargetTerm]()
        for (_, target), translator in self.translators().items():
            used |= {(target, term) for term in translator.used_terms}
            translator.used_terms.clear()
        return used

    def _open(self, hop: Hop) -> str:
        """Returns the pair by which requests name its model."""
        pair = "" if self._is_sole else pair_name(hop.source, hop.target)
        if pair in self.models:
            return pair
        model = self._provider.open(hop)
        for other in self.models.values():
            if other.source == model.source and other.conditioning == model.conditioning:
                raise ValueError(
                    f"The model is told the same for {other.target_name} and {model.target_name}, "
                    "so both would get one language. A prompt needs {target_language} for that."
                )
        if self._options.assesses and not model.can_score and not self.models:
            warn("This model cannot score translations, so the review ranks by flags alone.")
        if self._journal is not None:
            self._journal.note_model(pair, description := model.description(), model.device_type)
            self._scopes[pair] = digest_of(sorted(description.items()))
        self.models[pair], self._opened[pair] = model, hop
        return pair


def pair_name(source: str | None, target: str | None) -> str:
    return f"{source or 'its source'} to {target or 'its target'}"
