"""Text files, as numbered lines."""

import codecs
import gzip
import io
import re
import zlib
from collections.abc import Iterator
from typing import IO, NamedTuple

LONGEST_RECORD = 1_000_000  # in characters
BYTE_ORDER_MARK = "\ufeff"
_UNDECODED = re.compile("[\udc80-\udcff]")
# UTF-16 can pass for UTF-8, with a control character beside each letter.
_WIDE = re.compile("\udcff\udcfe|\udcfe\udcff|.?(?:[^\0-\b][\0-\b]){3}", re.DOTALL)
_FIRST_LINES = 5
_REMEDY = "Name the file's encoding with --encoding, such as cp1252 or utf-16"


class Line(NamedTuple):
    number: int
    text: str
    ending: str

    @property
    def whole(self) -> str:
        return self.text + self.ending


def too_large(place: str) -> ValueError:
    return ValueError(f"{place} has more than {LONGEST_RECORD:,} characters, which is the limit.")


class Lines:
    def __init__(
        self, stream: IO[bytes], name: str, encoding: str, lone_returns: bool, remedy: str = _REMEDY
    ) -> None:
        """`lone_returns` says whether a carriage return ends a line by itself."""
        self.name, self._encoding, self._remedy = name, encoding, remedy
        is_utf_8 = codecs.lookup(encoding).name in ("utf-8", "utf-8-sig")
        # The output is UTF-8, which spreadsheets and players know only by its mark.
        self.mark = "" if is_utf_8 else BYTE_ORDER_MARK
        self._stream = io.TextIOWrapper(
            stream,
            "utf-8" if is_utf_8 else encoding,
            "surrogateescape",
            "" if lone_returns else "\n",
        )
        self._count = 0

    def __iter__(self) -> Iterator[Line]:
        return self

    def __next__(self) -> Line:
        self._count += 1
        place = self.place(self._count)
        try:
            whole = self._stream.readline(LONGEST_RECORD + 3)
        except UnicodeError:
            raise ValueError(f"{place}, or one soon after it, {self._not_text}.") from None
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise ValueError(f"{place} cannot be read, as the gzip is damaged: {error}") from None
        if self._count <= _FIRST_LINES and _WIDE.match(whole):
            raise ValueError(f"{place} {self._not_text}.")
        if self._count == 1:
            if self.mark and whole.startswith(codecs.BOM_UTF8.decode("cp1252")):
                raise ValueError(f"{self.name} begins with UTF-8's mark. Leave out --encoding.")
            if whole.startswith(BYTE_ORDER_MARK):
                whole, self.mark = whole.lstrip(BYTE_ORDER_MARK), BYTE_ORDER_MARK
        if not whole:
            raise StopIteration
        text = whole.rstrip("\r\n")
        if len(text) > LONGEST_RECORD:
            raise too_large(place)
        return Line(self._count, text, whole[len(text) :])

    def place(self, number: int) -> str:
        return f"Line {number} of {self.name}"

    def problem_in(self, text: str) -> str | None:
        return self._not_text if _UNDECODED.search(text) else None

    @property
    def _not_text(self) -> str:
        return f"is not {self._encoding.upper()} text. {self._remedy}"


class TextWriter:
    """UTF-8. The bytes of a bad row that could not be decoded go back as they came."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream

    def write(self, text: str) -> None:
        self._stream.write(text.encode(errors="surrogateescape"))

    def close(self) -> None:
        self._stream.flush()
