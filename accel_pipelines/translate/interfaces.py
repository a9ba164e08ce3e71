"""What a `Translator` is given: its languages, its models, and what outlasts it."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from sqlite3 import Connection
from typing import Any, Protocol, runtime_checkable

from accel_pipelines.common.wording import Option
from accel_pipelines.languages.defaults import Hop
from accel_pipelines.translate.batching.sentence_cache import SentenceCache, StoredOutputs
from accel_pipelines.translate.glossary import Glossary
from accel_pipelines.translate.model import TranslationModel
from accel_pipelines.translate.near_matches import Match
from accel_pipelines.translate.protect.protection import Protection

AUTO = "auto"


@dataclass(frozen=True)
class LanguageChoice:
    source: str | None  # None is the model's own
    targets: Sequence[str]  # and so are none

    @classmethod
    def of(cls, source: Any, targets: Any, has_model: bool) -> "LanguageChoice":
        """`targets` is a code, several with commas between them, or a list of those."""
        given = [] if targets is None else [targets] if isinstance(targets, str) else targets
        if not isinstance(given, Sequence) or not all(isinstance(each, str) for each in given):
            raise TypeError(f"Target languages are given as codes, not as {targets!r}.")
        codes = [code.strip() for each in given for code in each.split(",") if code.strip()]
        if not codes and (targets is not None or not has_model):
            raise ValueError(f"Name the target language with {Option.TO}.")
        if odd := [code for code in codes if re.search(r"[/\\\x00-\x1f]|^\.", code)]:
            raise ValueError(f"{odd[0]!r} is no language's code.")
        is_detected = str(source).lower() == AUTO or (source is None and not has_model)
        return cls(AUTO if is_detected else source, list(dict.fromkeys(codes)))

    @property
    def detects(self) -> bool:
        return self.source == AUTO

    def description(self, chooses: bool) -> dict[str, Any]:
        """Empty for one pair of a named model, since that is among the model's settings."""
        if len(self.targets) < 2 and not self.detects and not chooses:
            return {}
        model = "each pair's own" if chooses else "named"
        return {"--from": self.source, "--to": list(self.targets), "--model": model}


class Provider(Protocol):
    """Where the model for a pair comes from."""

    chooses: bool  # among several models, so that even one pair's is named in a report

    def check(self, languages: LanguageChoice) -> str | None:
        """Refuses a language that it lacks, without loading weights. Returns the first target."""

    def hops(self, source: str | None, target: str | None) -> list[Hop]:
        """Raises `ValueError` for a pair that it lacks."""

    def open(self, hop: Hop) -> TranslationModel: ...


@runtime_checkable
class DefaultsProvider(Provider, Protocol):
    """Each further pair may cost a download, and a model may prove broken."""

    is_for_one_job: bool
    quality: str

    def working_hops(self, source: str | None, target: str | None) -> list[Hop]: ...

    def is_loaded(self, hop: Hop) -> bool: ...


class People(Protocol):
    """People's translations, as they were when a run began."""

    revision: int  # 0 if there are none

    def translation(
        self, text: str, source: str | None, target: str, context: str | None
    ) -> str | None: ...

    def has_changed(
        self, text: str, source: str | None, target: str, context: str | None, revision: int
    ) -> bool: ...

    def loose_matches(
        self, text: str, source: str | None, target: str, context: str | None
    ) -> list[Match]:
        """Those of its context that differ only in letter case or closing punctuation."""

    def nearest(self, text: str, source: str | None, target: str, count: int) -> list[Match]: ...

    def outline(self) -> "People":
        """One that can be pickled, and raises `LookupError` for a text that may have an entry."""


class Memory(People, Protocol):
    """A translation memory, which has the models' answers too."""

    def cache(self, table: StoredOutputs, scope_of: Callable[[str], str]) -> SentenceCache:
        """One that keeps its answers here too. `scope_of` gives the digest of a pair's model."""


class Journal(Protocol):
    """The record of a job, by which a later run takes the same models."""

    database: Connection  # for their answers

    @property
    def routes(self) -> dict[str, list[list[str]]]: ...

    def note_routes(self, routes: Mapping[str, object]) -> None: ...

    def note_model(self, pair: str, description: Mapping[str, Any], device_type: str) -> None:
        """Raises if work was done with another."""


@dataclass(frozen=True)
class TextOptions:
    glossaries: Mapping[str | None, Glossary]  # by target. None has the one that serves them all.
    split: bool = True
    protection: Protection = field(default_factory=Protection)
    assesses: bool = False
    checks_language: bool = True  # of each text, against the source that was named
    near_matches: bool = False  # whether a loose match is used

    def glossary_for(self, target: str | None) -> Glossary:
        return self.glossaries.get(target) or self.glossaries[None]
