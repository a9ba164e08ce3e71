"""Where a translator gets the model for a pair of languages."""

from typing import Protocol

from accel_pipelines.languages.defaults import Hop
from accel_pipelines.translate.language_choice import LanguageChoice
from accel_pipelines.translate.model import TranslationModel


class Provider(Protocol):
    chooses: bool

    def check(self, languages: LanguageChoice) -> str | None:
        """Refuses a language that it lacks, without loading weights. Returns the first target."""

    def hops(self, source: str | None, target: str | None) -> list[Hop]:
        """Raises `ValueError` for a pair that it lacks."""

    def open(self, hop: Hop) -> TranslationModel: ...
