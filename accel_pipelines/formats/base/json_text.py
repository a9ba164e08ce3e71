"""Values at their places in a JSON text, so that all around them can stay as it was written."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

from accel_pipelines.formats.base.lines import BYTE_ORDER_MARK

_BETWEEN = re.compile(r"[\s,:\ufeff]*")
_NOT_FOR_A_LINE = re.compile("[\x85\u2028\u2029]")


class _WithRepeats(dict[str, Any]):
    repeated: Counter[str]


def _object_of(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(members := dict(pairs)) < len(pairs):
        members = _WithRepeats(members)
        members.repeated = Counter(name for name, _ in pairs)
    return members


# Python refuses a very long integer.
DECODER = json.JSONDecoder(parse_int=float, object_pairs_hook=_object_of)


class Member(NamedTuple):
    key: str | int
    value: Any
    start: int
    end: int
    indent: str = ""  # the white space before its name


def parsed(text: str) -> Any:
    """Files that were joined have byte-order marks within."""
    return DECODER.decode(text.lstrip(BYTE_ORDER_MARK))


def members(text: str, start: int) -> Iterator[Member]:
    """Of the object or array at `start`."""
    end, index = start + 1, 0
    while text[(place := skip(text, end)) : place + 1] not in ("]", "}"):
        key: str | int = index
        indent = text[end:place].rpartition(",")[2]
        if text[start] == "{":
            key, place = DECODER.raw_decode(text, place)
            place = skip(text, place)
        value, end = DECODER.raw_decode(text, place)
        yield Member(key, value, place, end, indent)
        index += 1


def skip(text: str, place: int) -> int:
    return _BETWEEN.match(text, place).end()  # type: ignore[union-attr]


def on_one_line(value: object) -> str:
    """JSON that is readable, but has nothing that any program takes for a line's end."""
    text = json.dumps(value, ensure_ascii=False)
    return _NOT_FOR_A_LINE.sub(lambda each: json.dumps(each[0])[1:-1], text)
