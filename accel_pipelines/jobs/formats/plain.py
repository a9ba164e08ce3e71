"""Plain text. Only a line feed ends a line."""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice, tee
from typing import IO

from accel_pipelines.jobs.formats.records import Cell, Reading, Record, copied
from accel_pipelines.jobs.text.code_blocks import which_are_code

_LINE_BREAK = re.compile(r"[\r\n]*\n")


def read(stream: IO[bytes], name: str, reading: Reading) -> Iterator[Record]:
    lines = reading.lines(stream, name, lone_returns=False)
    own, ahead = tee(lines)
    marked = zip(own, which_are_code(line.text for line in ahead), strict=True)
    for (number, text, ending), is_code in islice(marked, reading.limit):
        if problem := lines.problem_in(text):
            yield copied(text + ending, number, number, problem)
        elif is_code and not reading.is_output:
            yield Record(number, number, text, partial(_unchanged, text + ending))
        else:
            yield Record(number, number, text, partial(_render, ending), [Cell(None, text)])


def _unchanged(line: str, _: Sequence[str]) -> str:
    return line


def _render(ending: str, translations: Sequence[str]) -> str:
    """A person's translation may have a line break."""
    return _LINE_BREAK.sub(" ", translations[0]) + ending
