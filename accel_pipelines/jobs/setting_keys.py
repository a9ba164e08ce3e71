"""Tells settings that another release stored in another way from those that a user changed."""

from collections.abc import Mapping
from typing import Any

from accel_pipelines.common.tasks import TRANSLATION
from accel_pipelines.dropin.accelerators.names import NONE, ONNX_RUNTIME
from accel_pipelines.languages.codes import short_code
from accel_pipelines.translate.on_engine.options import known_keywords

# The stored sentences are worthless without these, so they can be renamed but not dropped.
_NEEDED = {
    "model", "tokenizer", "source language", "target language", "prefix", "precision", "shortlist",
}  # fmt: skip
_STORED_IF_GIVEN = "--from", "--to", "--model", "--protect"


def differ_only_in_keys(before: Mapping[str, Any], now: Mapping[str, Any]) -> bool:
    shared = (before.keys() & now.keys()) - _revalued(before, now)
    if any(before[name] != now[name] for name in shared):
        return False
    new = {name: value for name, value in now.items() if name not in before}
    gone = {name: value for name, value in before.items() if name not in now}
    if any(_is_chosen(*each) for each in new.items()):
        return False
    renamed = [value for name, value in gone.items() if name in _NEEDED or _is_chosen(name, value)]
    values = iter(new.values())  # In order, or two swapped languages would pass.
    return all(value in values for value in renamed)


def _revalued(before: Mapping[str, Any], now: Mapping[str, Any]) -> set[str]:
    """Where the first release had another value for the same choice."""
    names = set()
    if "adapter" in now and "adapter" not in before and before.get("accelerator") == NONE:
        names |= {"accelerator", "precision"}  # It fell back.
    if (before.get("accelerator"), before.get("precision")) == (ONNX_RUNTIME, "float32"):
        names.add("precision")  # It called each export that, and the digest tells them apart.
    source = str(before.get("source language"))
    if source.isalpha() and short_code(source) == now.get("source language"):
        names.add("source language")
    return names


def _is_chosen(name: str, value: object) -> bool:
    """A call's keyword is stored only when it is set, so its key comes and goes with the user."""
    is_users = name in known_keywords(TRANSLATION) or name in _STORED_IF_GIVEN
    return is_users and value is not None and value is not False
