"""Tells settings that another release stored under other keys from those that a user changed."""

from collections.abc import Mapping
from typing import Any

from accel_pipelines.common.tasks import TRANSLATION
from accel_pipelines.pipelines.options import known_keywords

# The stored sentences are worthless without these, so they can be renamed but not dropped.
_NEEDED = {
    "model", "tokenizer", "source language", "target language", "prefix", "precision", "shortlist",
}  # fmt: skip


def differ_only_in_keys(before: Mapping[str, Any], now: Mapping[str, Any]) -> bool:
    if any(before[name] != now[name] for name in before.keys() & now.keys()):
        return False
    new = {name: value for name, value in now.items() if name not in before}
    gone = {name: value for name, value in before.items() if name not in now}
    if any(_is_chosen(*each) for each in new.items()):
        return False
    renamed = [value for name, value in gone.items() if name in _NEEDED or _is_chosen(name, value)]
    values = iter(new.values())  # In order, or two swapped languages would pass.
    return all(value in values for value in renamed)


def _is_chosen(name: str, value: object) -> bool:
    """A call's keyword is stored only when it is set, so its key comes and goes with the user."""
    return name in known_keywords(TRANSLATION) and value is not None and value is not False
