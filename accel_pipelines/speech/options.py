"""A transcription job's options, checked before anything is read."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any

from accel_pipelines.common.publishing import File
from accel_pipelines.common.wording import Option
from accel_pipelines.languages.codes import short_code
from accel_pipelines.speech.audio.channels import check_choice


@dataclass(frozen=True)
class SpeechJobOptions:
    source: str | None
    target: str | None
    has_translator: bool
    format: str | None
    prompt: str | None
    glossary: Any
    detects_voice: bool
    channels: str | int
    beams: int
    overwrite: bool
    restart: bool
    progress: bool
    memory: File | None = None
    quality: str | None = None  # of the default models, which then translate

    def __post_init__(self) -> None:
        check_choice(self.channels)
        if not (isinstance(self.beams, Integral) and self.beams > 0):
            raise ValueError(
                f"{Option.BEAMS} must be a whole number from 1 up, not {self.beams!r}."
            )
        translates = self.has_translator or self.quality is not None
        if translates and self.target is None:
            option = Option.TRANSLATOR if self.has_translator else Option.QUALITY
            raise ValueError(f"{option} needs {Option.TO}, the language to translate to.")
        if self.memory is not None and not translates:
            raise ValueError(
                f"{Option.MEMORY} is for {Option.TRANSLATOR} or {Option.QUALITY}, and neither is "
                "given."
            )
        if self.whisper_translates and short_code(str(self.target)) != "en":
            raise ValueError(
                f"Whisper translates only to English. {Option.TO(self.target)} needs "
                f"{Option.TRANSLATOR}, or {Option.QUALITY} for the default models."
            )

    @property
    def whisper_translates(self) -> bool:
        return self.target is not None and not self.has_translator and self.quality is None
