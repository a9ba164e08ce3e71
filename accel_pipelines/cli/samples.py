"""Reads the inputs that `bench` tries."""

import json
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

_LONGEST_LINE = 1_000_000


def read_samples(file: Path, limit: int) -> list[Any]:
    """The first lines that are not blank. In a .jsonl file each is a JSON value."""
    samples = [
        _json(line, place) if file.suffix.lower() == ".jsonl" else line
        for place, line in islice(_lines(file), limit)
    ]
    if not samples:
        raise ValueError(f"{file} has no text.")
    return samples


def _lines(file: Path) -> Iterator[tuple[str, str]]:
    with file.open(encoding="utf-8-sig", errors="surrogateescape") as stream:
        for number, line in enumerate(iter(lambda: stream.readline(_LONGEST_LINE + 1), ""), 1):
            place = f"Line {number} of {file}"
            if len(line) > _LONGEST_LINE:
                raise ValueError(f"{place} has more than {_LONGEST_LINE:,} characters.")
            if "\0" in line or line != line.encode(errors="replace").decode():
                raise ValueError(f"{place} is not UTF-8 text. Save the file as UTF-8.")
            if line.strip():
                yield place, line.strip()


def _json(line: str, place: str) -> Any:
    try:
        return json.loads(line)
    except ValueError as error:
        raise ValueError(f"{place} is not JSON: {error}.") from None
