"""Plain text. Only a line feed ends a line."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from typing import IO

from accel_pipelines.jobs.formats.lines import Lines
from accel_pipelines.jobs.formats.records import Cell, Reading, Record, copied


def read(stream: IO[bytes], name: str, reading: Reading) -> Iterator[Record]:
    lines = Lines(stream, name, reading.encoding, lone_returns=False)
    for number, text, ending in islice(lines, reading.limit):
        if problem := lines.problem_in(text):
            yield copied(text + ending, number, number, problem)
        else:
            yield Record(number, number, text, partial(_render, ending), [Cell(None, text)])


def _render(ending: str, translations: Sequence[str]) -> str:
    return translations[0] + ending
