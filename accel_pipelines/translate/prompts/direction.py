"""What makes a model translate one way, and how that reaches each text."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from accel_pipelines.errors import warn
from accel_pipelines.translate.model import Query
from accel_pipelines.translate.prompts.controls import ControlTokens

# Their places in a rendered prompt. No chat template changes these.
TEXT, TERMS, EXAMPLES = "@@accel-text@@", "@@accel-terms@@", "@@accel-examples@@"
_FIELD = re.compile(f"({TEXT}|{TERMS}|{EXAMPLES})")


@dataclass(frozen=True)
class LanguageRequest:
    """The languages that the caller named, and what the model's configs say."""

    source: str | None
    target: str | None
    forced_token: int | None  # given as an argument
    configured_token: int | None
    start_token: int | None
    own_prefix: bool
    may_guess: bool = True  # as transformers' own pipeline does
    prompt: str | None = None


class Offer(NamedTuple):
    """Each source goes with each target, in a model's own codes. A side that it does not declare
    has none."""

    sources: Sequence[str] = ()
    targets: Sequence[str] = ()


@dataclass(frozen=True)
class Tagging:
    """A target that is named at the start of each text, unless the text names its own."""

    pattern: str  # of a text's own tag
    tag: str | None = None
    allowed: Collection[str] = ()  # of the texts' own; empty for any
    missing: str = ""  # what to say of a text that ends up with none
    strict: bool = True  # whether a wrong or missing tag is an error, or a warning

    def applied(self, text: str, index: int) -> str:
        if own := re.match(self.pattern, text):
            if self.allowed and own[0] not in self.allowed:
                self._object(
                    f"The input at index {index} starts with {own[0]}, but the target language "
                    f"must be {' or '.join(self.allowed)}."
                )
        elif self.tag:
            return f"{self.tag} {text}"
        else:
            self._object(self.missing)
        return text

    def _object(self, message: str) -> None:
        if self.strict:
            raise ValueError(message)
        warn(message)


@dataclass(frozen=True)
class Instruction:
    """Whole prompts for one pair, as `Interface` names them, with `TEXT` and the like in them."""

    prompt: str
    controls: ControlTokens
    adds_special_tokens: bool = True
    with_terms: str | None = None
    term: str = ""
    insisting: str | None = None
    end_tokens: tuple[int, ...] = ()
    stops_at_line_end: bool = False
    between_terms: str = "\n"
    with_examples: str | None = None
    example: str = ""

    def has_a_form_for(self, query: Query) -> bool:
        return self._form_for(query) is not None

    def _form_for(self, query: Query) -> str | None:
        if query.terms:
            return self.with_terms
        if query.insists:
            return self.insisting
        return self.with_examples if query.examples else self.prompt

    def parts(self, query: Query) -> Iterator[tuple[str, bool]]:
        """Those of its prompt, each with whether it is the user's text."""
        frame = self._form_for(query)
        given = {
            TEXT: query.text,
            TERMS: self.between_terms.join(self.term.format(*pair) for pair in query.terms),
            EXAMPLES: "".join(self.example.format(*pair) for pair in query.examples),
        }
        return ((given.get(x, x), x in given) for x in _FIELD.split(frame or self.prompt))


@dataclass(frozen=True)
class Direction:
    task_params: Mapping[str, Any] = field(default_factory=dict)
    source: str | None = None  # for the tokenizer
    forced_token: int | None = None
    tagging: Tagging | None = None
    pair: tuple[str | None, str | None] = (None, None)  # the languages, as far as they are known
    instruction: Instruction | None = None
