"""A list or an object within one cell: JSON, or what Python and NumPy print, as pandas writes."""

import ast
import json
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from accel_pipelines.common.splicing import spliced
from accel_pipelines.formats.base.json_text import on_one_line
from accel_pipelines.formats.base.records import Keys, Values

# NumPy prints no commas, and wraps values in `array(…, dtype=…)` or `np.int64(…)`.
_TOKEN = re.compile(
    r"""[\s,:]*(?:(?P<string>"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')|(?P<call>[\w.]+\()"""
    r"""|(?P<option>dtype=(?:'[^']*'|\w+))|(?P<word>[-+.\w]+)|(?P<mark>[][(){}]))""",
    re.S,
)
_WORDS = {"true": True, "false": False, "null": None, "none": None, "nan": None}
_CLOSING = {"[": "]", "(": ")", "{": "}"}


class Packed:
    def __init__(self, text: str) -> None:
        """Raises ValueError if it is no such value."""
        self._text, self._place, self._is_json = text, 0, False
        self._places: dict[Keys, tuple[int, int]] = {}
        self._widths: list[tuple[int, int]] = []  # such as dtype='<U8', which would cut a new text
        try:
            with suppress(ValueError):
                self._is_json = json.loads(text) is not None
            self.value = self._value(self._next(), ())
        except (RecursionError, SyntaxError, TypeError) as error:
            raise ValueError(error) from None
        if text[self._place :].strip():
            raise ValueError("More follows the value.")

    def _next(self) -> re.Match[str]:
        if not (token := _TOKEN.match(self._text, self._place)):
            raise ValueError("A value is expected.")
        self._place = token.end()
        if token["option"] and "U" in token["option"]:
            self._widths.append(token.span("option"))
        return self._next() if token["option"] else token

    def _value(self, token: re.Match[str], keys: Keys) -> Any:
        if token["call"]:
            value = self._value(self._next(), keys)
            if self._next()["mark"] != ")":
                raise ValueError("A call has several arguments.")
            return value
        if (mark := token["mark"]) in _CLOSING:
            members: dict[Any, Any] = {}
            while (item := self._next())["mark"] != _CLOSING[mark]:
                key = self._scalar(item) if mark == "{" else len(members)
                members[key] = self._value(self._next() if mark == "{" else item, (*keys, key))
            if mark == "{" and not all(isinstance(key, str) for key in members):
                raise ValueError("A key is no string.")
            value = members if mark == "{" else list(members.values())
        else:
            value = self._scalar(token)
        self._places[keys] = token.start(token.lastgroup or 0), self._place
        return value

    def _scalar(self, token: re.Match[str]) -> Any:
        if string := token["string"]:
            return json.loads(string) if self._is_json else ast.literal_eval(string)
        word = token["word"].lower() if token["word"] else token[0]
        return _WORDS[word] if word in _WORDS else float(word)

    def with_values(self, values: Values) -> str:
        """All else stays as it was written."""
        written = on_one_line if self._is_json else repr
        edits = [(*self._places[keys], written(value)) for keys, value in values.items()]
        return spliced(self._text, edits + [(*own, "dtype=object") for own in self._widths])


def repacked(values: Values, packed: Mapping[str, Callable[[Values], str]]) -> dict[Keys, Any]:
    """With a packed cell's new text in the place of the values within it."""
    new = {keys: value for keys, value in values.items() if keys[0] not in packed}
    for name, write in packed.items():
        if own := {keys[1:]: value for keys, value in values.items() if keys[0] == name}:
            new[(name,)] = write(own)
    return new
