"""Plain text. Only a line feed ends a line."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice, tee
from typing import IO

from accel_pipelines.jobs.formats.lines import Lines
from accel_pipelines.jobs.formats.records import Cell, Reading, Record, copied
from accel_pipelines.jobs.text.code_blocks import which_are_code


def read(stream: IO[bytes], name: str, reading: Reading) -> Iterator[Record]:
    lines = Lines(stream, name, reading.encoding, lone_returns=False)
    own, ahead = tee(lines)
    marked = zip(own, which_are_code(line.text for line in ahead), strict=True)
    for (number, text, ending), is_code in islice(marked, reading.limit):
        if problem := lines.problem_in(text):
            yield copied(text + ending, number, number, problem)
        elif is_code:
            yield Record(number, number, text, partial(_unchanged, text + ending))
        else:
            yield Record(number, number, text, partial(_render, ending), [Cell(None, text)])


def _unchanged(line: str, _: Sequence[str]) -> str:
    return line


def _render(ending: str, translations: Sequence[str]) -> str:
    return translations[0] + ending
