"""The values of a row whose names say that they may be offsets into a text."""

import re
from collections.abc import Container, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from accel_pipelines.formats.base.records import Keys

_START = re.compile(
    r"(?i)(?!.*(?:end|word|line|time))(.*?)(?:start|begin|offset)"
    r"(s?|(?:[_ ]?(?:byte|char|token|offset|index|idx|pos|position)s?){1,2})"
)
_ANSWER_TEXT = re.compile(r"(?i)(?=.)(?:answers?[._ ]?)?(?:texts?)?")
_CONTEXT = re.compile(r"(?i)context|passage|paragraph|html|document(?:_?(?:html|(?:plain)?text))?")
_LIST_OF_SPANS = re.compile(
    r"(?i)(?:.*\.|answer_)?(?:(byte|char|token)_?)?spans|ent(?:itie)?s|mentions|annotations|labels?"
)
_UNIT = re.compile("byte|char|token")
Chain = tuple[tuple[Keys, Any], ...]  # objects with their keys, the outermost first


class _Offsets(NamedTuple):
    """The names of an object's members."""

    start: str
    end: str | None

    @property
    def are_of_answers(self) -> bool:
        return "answer" in self.start.lower()


class OffsetFields(NamedTuple):
    start_at: Keys
    end_at: Keys | None
    unit: str | None  # if a name tells it
    words: Mapping[Keys, str]  # the texts beside it, one of which may be its own
    answer_at: Keys | None  # the one of those that is named as an answer's
    chain: Chain

    @property
    def is_in_list(self) -> bool:
        """Whether it is one of a list of spans, and no member of its last object."""
        return names_spans(self.start_at[len(self.chain[-1][0])])

    @property
    def is_a_plain_column(self) -> bool:
        """Whether it is one number in each row, whose name would suit pages or seconds too."""
        is_named = self.unit or any("answer" in name or names_spans(name) for name in self.names)
        return not is_named and len(self.names) == len(self.start_at)

    @property
    def names(self) -> list[str]:
        return [key.lower() for key in self.start_at if isinstance(key, str)]


@lru_cache(256)
def offsets_among(names: tuple[str, ...]) -> list[_Offsets]:
    lower = {name.lower(): name for name in names}
    starts = filter(None, map(_START.fullmatch, names))
    return [_Offsets(each[0], lower.get(f"{each[1]}end{each[2]}".lower())) for each in starts]


def names_an_answer(name: str | int) -> bool:
    return bool(_ANSWER_TEXT.fullmatch(str(name)))


def names_a_context(name: str | int) -> bool:
    return bool(_CONTEXT.fullmatch(str(name).rpartition(".")[2]))


def names_spans(name: str | int) -> bool:
    return bool(_LIST_OF_SPANS.fullmatch(str(name)))


def objects_in(
    value: Any, skipped: Container[Keys] = (), keys: Keys = (), outer: Chain = ()
) -> Iterator[Chain]:
    """Each after the objects around it. `skipped` may grow meanwhile."""
    if isinstance(value, dict):
        yield (chain := (*outer, (keys, value)))
        for name, member in value.items():
            if isinstance(member, dict | list) and (*keys, name) not in skipped:
                yield from objects_in(member, skipped, (*keys, name), chain)
    elif isinstance(value, list) and value and isinstance(value[0], dict | list):
        for at, item in enumerate(value):
            yield from objects_in(item, skipped, (*keys, at), outer)


def candidates_in(chain: Chain) -> Iterator[OffsetFields]:
    """Of the last object. `datasets` keeps a list of objects as an object of lists."""
    keys, members = chain[-1]
    for start, end in offsets_among(tuple(members)):
        starts = members[start]
        for at in [(n,) for n in range(len(starts))] if isinstance(starts, list) else [()]:
            places = (*keys, start, *at), (*keys, end, *at) if end else None
            if len(chain) > 1 and (unit := _unit_of(keys[len(chain[-2][0])])):
                # as in {"text": ["a"], "char_spans": [{"start": [0], "end": [0]}]}
                yield _candidate(*places, unit, chain[:-1], keys[len(chain[-2][0]) + 1 :])
            else:
                named = _UNIT.search(start.lower())
                yield _candidate(*places, named and named[0], chain, at)
    for name in filter(names_spans, members):
        for pair in _pairs_in(members[name]):  # as in [[0, 5, "PER"]]
            places = (*keys, name, *pair, 0), (*keys, name, *pair, 1)
            if unit := _unit_of(name):
                yield _candidate(*places, unit, chain, pair)
            else:
                yield OffsetFields(*places, None, {}, None, chain)


def _unit_of(list_name: str | int) -> str | None:
    found = _LIST_OF_SPANS.fullmatch(str(list_name))
    return found[1].lower() if found and found[1] else None


def _pairs_in(value: Any) -> Iterator[tuple[int, ...]]:
    is_nested = isinstance(value, list) and value and isinstance(value[0], list)
    for at, item in enumerate(value if is_nested else ()):
        inner = [(at, *each) for each in _pairs_in(item)]
        yield from inner or ([(at,)] if item else [])


def _candidate(
    start_at: Keys, end_at: Keys | None, unit: str | None, chain: Chain, at: Sequence[Any]
) -> OffsetFields:
    """`at` leads to its item in the last object's lists."""
    (keys, members), words, answers = chain[-1], {}, []
    for name, value in members.items():
        place = (*keys, name)
        if at and isinstance(value, list) and at[0] in range(len(value)):
            place, value = (*place, at[0]), value[at[0]]
        if isinstance(value, str) and place not in (start_at, end_at):
            words[place] = value
            answers += [place] * names_an_answer(name)
    answer_at = max(
        answers, key=lambda each: "answer" in str(each[len(keys)]).lower(), default=None
    )
    return OffsetFields(start_at, end_at, unit, words, answer_at, chain)
