"""Every check that can flag a result. A flag's `reason` is its check's id."""

from typing import NamedTuple


class Check(NamedTuple):
    description: str  # of the result
    is_broken: bool = False  # It is no translation. The others ask for a look.
    doubt: int = 8  # its weight in the review's ranking


CHECKS: dict[str, Check] = {}
_GRAVE = 40


def _add(id: str, description: str, is_broken: bool = False, doubt: int = 8) -> str:
    CHECKS[id] = Check(description, is_broken, doubt)
    return id


# Of a model's output:
UNKNOWN_TOKEN = _add("unknown_token", "Lacks a character that the model cannot write", True, 2)
LENGTH_LIMIT = _add("length_limit", "Hit the length limit", True, _GRAVE)
LOOP = _add("loop", "Repeats a phrase", True, _GRAVE)
EMPTY = _add("empty", "Has no words", True, _GRAVE)
COPY = _add("copy", "Is nearly its source", True)
STRANGE_LENGTH = _add("strange_length", "Is under 0.6 or over 2 times as long as its source", True)
CHANGED_NUMBER = _add("changed_number", "Lost, changed or invented a number")
CHANGED_SYMBOL = _add("changed_symbol", "Lost or invented an operator, or one bracket of a pair")
PREAMBLE = _add("preamble", "Came after a preamble, which was left out")
EXPLANATION = _add("explanation", "Came before an explanation, which was left out")
REFUSAL = _add("refusal", "Says that the model cannot help", True)
ANSWER = _add("answer", "Answers the source's question", True)
LAST_RESORT = _add("last_resort", "Was translated in pieces, around its spans")
# Of languages:
OTHER_LANGUAGE = _add("other_language", "Comes from a text in another language", doubt=_GRAVE)
UNSUPPORTED = _add("unsupported_language", "Is a copy, since no model reads it", True, _GRAVE)
OTHER_SCRIPT = _add("other_script", "Is a copy, since we cannot convert into that script", True)
# Of files:
SOURCE_CHANGED = _add(
    "source_changed", "Has a source that changed after a person translated it", doubt=_GRAVE
)
NEAR_MATCH = _add("near_match", "Is a person's translation of nearly the same text")
PLURAL_FORMS = _add("plural_forms", "Is a program's string that lacks some of the target's forms")
CHANGED_BRACKETS = _add("changed_brackets", "Changed a word in brackets, perhaps a placeholder")
LOST_TAGS = _add("lost_tags", "Lacked some of a document's tags, or had others")
LOST_SPAN = _add("lost_span", "Has no place for an answer or another span")
BAD_ROW = _add("bad_row", "Could not be read, and was carried over")
AMBIGUOUS_QUOTES = _add("ambiguous_quotes", "Comes from TSV lines that could be one row or several")
SHORT_ROW = _add("short_row", "Comes from a row with too few cells")
MISSING_COLUMN = _add("missing_column", "Comes from a JSON line without the key")
# Of speech:
NO_SPEECH = _add("no_speech", "A voice or ten seconds got no words, or they seem made up")
LOW_CONFIDENCE = _add(
    "low_confidence", "Is a guess of Whisper's, with a mean log-probability below -1"
)
TOO_FAST = _add("too_fast", "Is a translated cue with over 25 columns for each second")
DAMAGED = _add("damaged", "Comes from a recording that is cut short or damaged")

BROKEN = frozenset(id for id, check in CHECKS.items() if check.is_broken)
