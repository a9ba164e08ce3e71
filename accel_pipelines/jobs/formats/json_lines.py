"""Where the lines of a JSONL file end. To JSON, a carriage return is white space."""

from collections.abc import Iterator, Sequence

from accel_pipelines.jobs.formats.json_text import parsed
from accel_pipelines.jobs.formats.lines import LONGEST_RECORD, Line, Lines, too_large


def json_lines(lines: Lines) -> Iterator[Line]:
    """`lines` end at lone returns too. Those count only between whole values, as on old Macs."""
    number = 0
    for pieces in _up_to_line_feeds(lines):
        if len(pieces) > 1:
            text = "".join(piece.whole for piece in pieces[:-1]) + pieces[-1].text
            if _is_json(text) or not any(_is_json(piece.text) for piece in pieces):
                if len(text) > LONGEST_RECORD:
                    raise too_large(lines.place(number + 1))
                pieces = [Line(0, text, pieces[-1].ending)]
        for piece in pieces:
            number += 1
            yield Line(number, piece.text, piece.ending)


def _up_to_line_feeds(lines: Lines) -> Iterator[Sequence[Line]]:
    pieces: list[Line] = []
    size = 0
    for line in lines:
        pieces.append(line)
        if line.ending != "\r" or (size := size + len(line.whole)) > LONGEST_RECORD:
            yield pieces
            pieces, size = [], 0
    yield pieces


def _is_json(text: str) -> bool:
    try:
        return isinstance(parsed(text), dict | list | str)
    except (ValueError, RecursionError):
        return False
