"""The `memory` command: translations into a translation memory and out of it, and what it has."""

import argparse
import json
import sys
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import regex

from accel_pipelines.memory.exchange.listing import (
    Listed,
    list_memory,
    remove_from_memory,
    search_memory,
)
from accel_pipelines.memory.exchange.transfer import export_memory, import_memory

_WORDS = {
    "added": "Added",
    "known": "Known already",
    "by_model": "A model's",
    "empty": "Empty",
    "by_people": "People's",
    "for_review": "Marked for review, and so left out",
    "no_source": "Without a source, and so left out",
    "other_markup": "With other markup than the source's, and so left out",
}
_UNPRINTABLE = regex.compile(r"[\\\p{Cc}\p{Zl}\p{Zp}\p{Bidi_Control}]")
_Result = tuple[Mapping[str, Any], Iterable[str]]  # as JSON, and as lines


def run(arguments: argparse.Namespace) -> int:
    action, numbers, usage = _ACTIONS[arguments.action]
    if len(operands := arguments.operands or []) not in numbers:
        raise ValueError(f"`memory {arguments.action}` takes {usage}.")
    if arguments.action != "export" and (arguments.only_people or arguments.overwrite):
        raise ValueError("--only-people and --overwrite are for an export.")
    if arguments.action != "import" and arguments.encoding != "utf-8":
        raise ValueError("--encoding is for an import. An export is in UTF-8.")
    languages = {"src_lang": arguments.src_lang, "tgt_lang": arguments.tgt_lang}
    result, lines = action(arguments, *operands, **languages)
    for line in [json.dumps(result)] if arguments.json else lines:
        print(line)
    return 0


def _import(
    arguments: argparse.Namespace, file: str, translated: str | None = None, **languages: Any
) -> _Result:
    more = {"translated": translated, "encoding": arguments.encoding}
    counts = import_memory(arguments.memory, file, **languages, **more)
    return _summary(counts, _WORDS | {"by_model": "A model's, unedited, and so left out"})


def _export(arguments: argparse.Namespace, file: str, **languages: Any) -> _Result:
    more = {"only_people": arguments.only_people, "overwrite": arguments.overwrite}
    return _summary(export_memory(arguments.memory, file, **languages, **more), _WORDS)


def _summary(counts: Mapping[str, int], words: Mapping[str, str]) -> _Result:
    shown = [name for at, name in enumerate(counts) if counts[name] or not at]
    return counts, [" ".join(f"{words[name]}: {counts[name]:,}." for name in shown)]


def _list(arguments: argparse.Namespace, **languages: Any) -> _Result:
    entries = list_memory(arguments.memory, **languages)
    return {"entries": entries}, map(_line, entries)


def _search(arguments: argparse.Namespace, text: str, **languages: Any) -> _Result:
    entries = search_memory(arguments.memory, text, **languages)
    return {"entries": entries}, map(_line, entries)


def _remove(arguments: argparse.Namespace, *ids: str, **languages: Any) -> _Result:
    if wrong := [each for each in ids if not each.isdecimal()]:
        raise ValueError(f"{wrong[0]!r} is no id. `memory search` finds a text's.")
    result = remove_from_memory(arguments.memory, map(int, ids), **languages)
    lines = ["Removed:", *map(_line, result["removed"])]
    if again := result["in_force_again"]:
        lines += ["In force again:", *map(_line, again)]
    return result, lines


def _line(entry: Listed) -> str:
    """With tabs between its fields, for `cut` and `grep`."""
    own = entry | {"date": entry["date"].partition("T")[0]}
    fields = ("-" if value is None else str(value) for value in own.values())
    return "\t".join(_UNPRINTABLE.sub(lambda sign: ascii(sign[0])[1:-1], each) for each in fields)


# Each with the numbers of operands that it takes.
_ACTIONS: dict[str, tuple[Callable[..., _Result], range, str]] = {
    "import": (_import, range(1, 3), "a file, or a file with keys and then its translation"),
    "export": (_export, range(1, 2), "one file"),
    "list": (_list, range(1), "only options. To look for a text, use `memory search`"),
    "search": (_search, range(1, 2), "one text. Put quotation marks around several words"),
    "remove": (_remove, range(1, sys.maxsize), "the ids that `memory list` shows"),
}
