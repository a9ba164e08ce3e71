"""Plain text. Only a line feed ends a line."""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain, islice, tee
from typing import IO

from accel_pipelines.jobs.arrivals import Arrivals
from accel_pipelines.jobs.formats.lines import Line, Lines
from accel_pipelines.jobs.formats.records import Cell, Reading, Record, copied
from accel_pipelines.jobs.text.code_blocks import open_fence, which_are_code

_LINE_BREAK = re.compile(r"[\r\n]*\n")


def read(stream: IO[bytes], name: str, reading: Reading) -> Iterator[Record]:
    lines = reading.lines(stream, name, lone_returns=False)
    for (number, text, ending), is_code in islice(_marked(lines, reading), reading.limit):
        if problem := lines.problem_in(text):
            yield copied(text + ending, number, number, problem)
        elif is_code and not reading.is_output:
            yield Record(number, number, text, partial(_unchanged, text + ending))
        else:
            yield Record(number, number, text, partial(_render, ending), [Cell(None, text)])


def _marked(lines: Lines, reading: Reading) -> Iterator[tuple[Line, bool]]:
    """With whether each is code. In a live pipe, the look for a block's end stops at a pause."""
    # A job that stops at its limit could not close a stream that another thread is reading.
    arrivals = Arrivals(lines) if reading.is_live and reading.limit is None else None
    fence: str | None = None
    try:
        for burst in arrivals.bursts() if arrivals else [lines]:
            own, ahead = tee(burst)
            earlier = [fence] if fence else []
            marks = which_are_code(chain(earlier, (line.text for line in ahead)))
            for line, is_code in zip(own, islice(marks, len(earlier), None), strict=True):
                fence = open_fence(fence, line.text) if arrivals else None
                yield line, is_code
    finally:
        if arrivals:
            arrivals.close()


def _unchanged(line: str, _: Sequence[str]) -> str:
    return line


def _render(ending: str, translations: Sequence[str]) -> str:
    """A person's translation may have a line break."""
    return _LINE_BREAK.sub(" ", translations[0]) + ending
