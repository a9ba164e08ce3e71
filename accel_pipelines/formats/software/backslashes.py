"""Escapes with a backslash, as C and its heirs write them in strings."""

import re
from collections.abc import Mapping

from accel_pipelines.formats.base.lines import with_whole_characters


def escape_table(controls: Mapping[str, str], signs: str) -> dict[int, str]:
    """For `str.translate`. `controls` are by their letters, and `signs` stand for themselves."""
    names = {sign: name for name, sign in controls.items()} | {sign: sign for sign in signs}
    return {ord(sign): f"\\{name}" for sign, name in names.items()}


def unescaped(text: str, escape: re.Pattern[str], controls: Mapping[str, str]) -> str:
    """`escape` has two groups: a UTF-16 unit in hexadecimal, or else the escaped character."""

    def character(found: re.Match[str]) -> str:
        return chr(int(found[1], 16)) if found[1] else controls.get(found[2], found[2] or "")

    return with_whole_characters(escape.sub(character, text))
