"""A task's name, taken apart."""

import re
from dataclasses import dataclass

TRANSLATION, SUMMARIZATION, TEXT_TO_TEXT = "translation", "summarization", "text2text-generation"
QUESTION_ANSWERING, TEXT_GENERATION = "question-answering", "text-generation"
SPEECH_RECOGNITION = "automatic-speech-recognition"
SEQ2SEQ_TASKS = (TRANSLATION, SUMMARIZATION, TEXT_TO_TEXT)
ENCODER_TASKS = (
    "text-classification", "token-classification", "zero-shot-classification", "fill-mask",
    "feature-extraction", "image-classification", QUESTION_ANSWERING,
)  # fmt: skip
# transformers' tutorials use this very name, for text that carries its own prefix.
ANY_PAIR = "translation_xx_to_yy"

_T5_BASE = ("google-t5/t5-base", "a9723ea7f1b39c1eae772870f3b547bf6ef7e6c1")
DEFAULT_MODELS = {
    SUMMARIZATION: ("sshleifer/distilbart-cnn-12-6", "a4f8f3e"),
    TEXT_TO_TEXT: _T5_BASE,
    QUESTION_ANSWERING: ("distilbert/distilbert-base-cased-distilled-squad", "564e9b5"),
    "translation_en_to_de": _T5_BASE,
    "translation_en_to_fr": _T5_BASE,
    "translation_en_to_ro": _T5_BASE,
}


@dataclass(frozen=True)
class Task:
    name: str
    kind: str
    source: str | None = None
    target: str | None = None

    @classmethod
    def parse(cls, name: str) -> "Task":
        if name in SEQ2SEQ_TASKS:
            return cls(name, name)
        if name.lower() == ANY_PAIR:
            return cls(name, TRANSLATION)
        if pair := re.fullmatch(r"translation_(.+?)_to_(.+)", name):
            return cls(name, TRANSLATION, pair[1], pair[2])
        raise KeyError(f"Unknown task {name!r}. Name the languages as in 'translation_en_to_de'.")

    @property
    def preprocessor(self) -> str:
        return "image_processor" if self.kind == "image-classification" else "tokenizer"

    def default_model(self, source: str | None, target: str | None) -> tuple[str, str]:
        """The hub id and revision that transformers 4.57 uses."""
        name = f"translation_{source}_to_{target}" if self.name == TRANSLATION else self.name
        if name not in DEFAULT_MODELS:
            raise ValueError(
                f"{self.name} has no default model: pass model=. These tasks have one: "
                f"{', '.join(DEFAULT_MODELS)}."
            )
        return DEFAULT_MODELS[name]
