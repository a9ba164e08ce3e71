"""The interface between a translation model and all that uses one. It needs no torch."""

import hashlib
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any, NamedTuple, Protocol, runtime_checkable

# For each `ALIGNED_WORD` of a translation, its link to each of the source's, in thousandths.
Links = list[list[int]]
# Stored descriptions have the engine's earlier name. Scripting it changes no output.
STORED_NAMES = {"engine": "torchscript"}
REMOTE = "remote"  # the device of a model on a server

Example = tuple[str, str]  # a sentence and a person's translation, as a model reads and writes them


class Query(NamedTuple):
    """A sentence, with what a prompt may add to it."""

    text: str
    terms: tuple[tuple[str, str], ...] = ()  # each with its translation
    insists: bool = False  # on a bare translation, at a second try
    examples: tuple[Example, ...] = ()

    @property
    def is_plain(self) -> bool:
        return not (self.terms or self.insists or self.examples)

    @property
    def key(self) -> str:
        """Stored keys and seeds come from it, so it never changes. No text has such a character."""
        if self.is_plain:
            return self.text
        more = [word for pair in self.terms for word in pair]
        more += ["\x1c".join(pair) for pair in self.examples]
        return "\x1f".join([self.text, *more, *(["!"] if self.insists else [])])

    @property
    def seed(self) -> int:
        """So that neither its place, its batch nor its worker changes what a sentence samples."""
        return int.from_bytes(hashlib.sha256(self.key.encode()).digest()[:7], "big")


class Output(NamedTuple):
    text: str
    cut: bool = False
    has_unknown: bool = False


OnOutput = Callable[[Query, Output], object]
# A long call of `translate` may give it each output as that is finished, from any thread.
early_outputs: ContextVar[OnOutput | None] = ContextVar("early_outputs", default=None)


class QualitySignals(NamedTuple):
    """What a model's scores and attention say of a translation."""

    probability: float  # the mean over its tokens, which ranks better than that of their logarithms
    attention_on_words: float | None = None  # and not on the prefix, punctuation or the end
    unattended: str = ""  # the longest run of source words that no output token looked at much


class TranslationModel(Protocol):
    """One pair of languages. No result depends on the others of its batch."""

    source: str | None
    target: str | None
    target_name: str | None  # as the caller spelt it, with any region or script
    longest: int  # the most tokens in a sentence
    gives_replies: bool  # whether an output may be more, or other, than a translation

    def translate(self, queries: Sequence[Query]) -> list[Output]: ...

    def alternatives(self, queries: Sequence[Query], count: int) -> list[list[Output]]:
        """That many for each, the best first."""

    @property
    def can_score(self) -> bool: ...

    def score(self, pairs: Sequence[tuple[Query, str]]) -> list[QualitySignals]:
        """Of queries with their translations."""

    @property
    def can_align(self) -> bool: ...

    def align(self, pairs: Sequence[tuple[Query, str]]) -> list[Links]:
        """The links are empty where the model shows none."""

    def takes(self, query: Query) -> bool:
        """Whether its prompt has a form for what the query adds, and room for that."""

    def count_tokens(self, text: str) -> int: ...

    def can_read(self, text: str) -> bool:
        """Whether it has tokens for all of the text."""

    @property
    def special_tokens(self) -> list[str]: ...

    @property
    def conditioning(self) -> object:
        """Equal for two that are told the same, and so write one language."""

    def description(self) -> dict[str, Any]:
        """All that decides the outputs, as JSON values."""

    @property
    def device_type(self) -> str: ...

    @property
    def shares_batches(self) -> bool:
        """Whether calls from several threads may overlap."""

    @property
    def threads(self) -> int | None:
        """As the caller gave them."""

    def use_threads(self, threads: int) -> None: ...

    def convert_outputs(self, conversion: Any | None, target_name: str) -> None:
        """For a target whose script the model is not told."""

    def heavy_parts(self) -> Sequence[object]:
        """What its pickle shares with those of the model's other pairs, with the weights read."""

    def without_weights(self) -> "TranslationModel":
        """One that says what it can read and do, and can be pickled. It gives no answers."""


@runtime_checkable
class ModelWithPairs(Protocol):
    """One model with all its pairs. A language that is None is the model's own."""

    def check(self, source: str | None, target: str | None) -> str | None:
        """Refuses a pair that it lacks, without loading weights. Returns the target's name."""

    def for_pair(self, source: str | None, target: str | None) -> TranslationModel:
        """A new one at each call, on the same weights."""

    def pairs(self, sources: Sequence[str], targets: Sequence[str]) -> list[tuple[str, str]]:
        """Those among these languages, or among all its own where a list is empty."""
