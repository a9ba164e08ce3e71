"""Plain text. Only a line feed ends a line."""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain, islice, tee
from typing import IO

from accel_pipelines.formats.base.lines import Line, Lines
from accel_pipelines.formats.base.records import ReadOptions, Record, copied
from accel_pipelines.parallel.prefetching import Prefetcher
from accel_pipelines.translate.protect.code_blocks import open_fence, which_are_code
from accel_pipelines.translate.units import Unit

_LINE_BREAK = re.compile(r"[\r\n]*\n")


def read(stream: IO[bytes], name: str, options: ReadOptions) -> Iterator[Record]:
    lines = options.lines(stream, name, lone_returns=False)
    for (number, text, ending), is_code in islice(_marked(lines, options), options.limit):
        if problem := lines.problem_in(text):
            yield copied(text + ending, number, number, problem)
        elif is_code and not options.is_output:
            yield Record(number, number, text, partial(_unchanged, text + ending))
        else:
            yield Record(number, number, text, partial(_render, ending), [Unit(None, text)])


def _marked(lines: Lines, options: ReadOptions) -> Iterator[tuple[Line, bool]]:
    """With whether each is code. In a live pipe, the look for a block's end stops at a pause."""
    # A job that stops at its limit could not close a stream that another thread is reading.
    arrivals = Prefetcher(lines) if options.is_live and options.limit is None else None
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
    text = translations[0]
    return (_LINE_BREAK.sub(" ", text) if "\n" in text else text) + ending
