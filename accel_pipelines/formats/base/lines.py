"""Text files, as numbered lines."""

import codecs
import gzip
import io
import re
import zlib
from collections.abc import Iterator
from functools import partial
from itertools import chain
from typing import IO, NamedTuple

import webencodings

LONGEST_RECORD = 1_000_000  # in characters
BYTE_ORDER_MARK = "\ufeff"
GZIP_ERRORS = gzip.BadGzipFile, EOFError, zlib.error
_UNDECODED = re.compile("[\udc80-\udcff]")
# UTF-16 without its mark can pass for UTF-8, with a control character beside each letter.
_WIDE = re.compile("\0*\udcfe\udcff|\udcff\udcfe|.?(?:[^\0-\b][\0-\b]){3}", re.DOTALL)
_FIRST_LINES, _CHUNK = 5, 8192
_REMEDY = "Name the file's encoding with --encoding, such as cp1252 or utf-16"


class Line(NamedTuple):
    number: int
    text: str
    ending: str

    @property
    def whole(self) -> str:
        return self.text + self.ending


def is_encoding(name: str) -> bool:
    """Python also has codecs that are not for text, such as rot13."""
    try:
        "".encode(codecs.lookup(name).name)
    except (LookupError, ValueError):
        return False
    return True


def damaged_gzip(place: str, error: Exception) -> ValueError:
    return ValueError(f"{place} cannot be read, as the gzip is damaged: {error}")


def too_large(place: str) -> ValueError:
    return ValueError(f"{place} has more than {LONGEST_RECORD:,} characters, which is the limit.")


class Lines:
    def __init__(
        self, stream: IO[bytes], name: str, encoding: str, lone_returns: bool, remedy: str = _REMEDY
    ) -> None:
        """`encoding` is for a file without a byte-order mark. `lone_returns` says whether a
        carriage return ends a line by itself."""
        self.name, self._encoding, self._remedy = name, encoding, remedy
        # The output is UTF-8, which spreadsheets and players know only by its mark.
        is_utf_8 = codecs.lookup(encoding).name in ("utf-8", "utf-8-sig")
        self.mark = "" if is_utf_8 else BYTE_ORDER_MARK
        self._texts = self._decoded(stream)
        self._lines = _split(self._texts, "" if lone_returns else "\n")
        self._count = 0

    def __iter__(self) -> Iterator[Line]:
        return self

    def __next__(self) -> Line:
        if not (whole := self._next_of(self._lines)):
            raise StopIteration
        text = whole.rstrip("\r\n")
        if len(text) > LONGEST_RECORD:
            raise too_large(self.place(self._count))
        return Line(self._count, text, whole[len(text) :])

    def as_one_text(self, longest: int) -> str | None:
        """In place of the lines. None if it has more characters than that."""
        texts, size = [self._next_of(self._texts)], 0
        while size <= longest and (text := self._next_of(self._texts, is_line=False)):
            texts.append(text)
            size += len(text)
        return "".join(texts) if size + len(texts[0]) <= longest else None

    def _next_of(self, texts: Iterator[str], is_line: bool = True) -> str:
        self._count += is_line
        place = self.place(self._count) if is_line else self.name
        try:
            whole = next(texts, "")
        except UnicodeError:
            place += ", or one soon after it," if is_line else ""
            raise ValueError(f"{place} {self._not_text}.") from None
        except GZIP_ERRORS as error:
            raise damaged_gzip(place, error) from None
        if not is_line:
            return whole
        if self._count == 1 and self._encoding == "utf-16le" and whole.startswith("\0"):
            raise ValueError(f"{self.name} is UTF-32. Save it as UTF-8, or pass --encoding utf-32.")
        if self._count <= _FIRST_LINES and _WIDE.match(whole):
            raise ValueError(f"{place} {self._not_text}.")
        if self._count == 1 and whole.startswith(BYTE_ORDER_MARK):
            whole, self.mark = whole.lstrip(BYTE_ORDER_MARK), BYTE_ORDER_MARK
        return whole

    def place(self, number: int) -> str:
        return f"Line {number} of {self.name}"

    def problem_in(self, text: str) -> str | None:
        return self._not_text if _UNDECODED.search(text) else None

    @property
    def _not_text(self) -> str:
        return f"is not {self._encoding.upper()} text. {self._remedy}"

    def _decoded(self, stream: IO[bytes]) -> Iterator[str]:
        chunks = iter(partial(getattr(stream, "read1", stream.read), _CHUNK), b"")
        codec = codecs.lookup(self._encoding)
        chunks = chain([first := next(chunks, b"")], chunks)
        # UTF-32's mark begins as UTF-16's does. And looking for one would hold back a short line.
        if codec.name.startswith("utf-32") or first[:1] not in b"\xef\xfe\xff":
            yield from codecs.iterdecode(chunks, codec.name, "surrogateescape")
            return
        named = webencodings.Encoding(codec.name, codec)
        texts, used = webencodings.iter_decode(chunks, named, "surrogateescape")
        if used is not named:
            self.mark, self._encoding = BYTE_ORDER_MARK, used.name
            self._remedy = "Its byte-order mark says that it is, so save the file again as UTF-8"
        yield from texts


def _split(texts: Iterator[str], newline: str) -> Iterator[str]:
    """Lines with their ends. Of one that is past the limit, only enough to show that."""
    rest = ""
    for text in texts:
        rest += text
        if "\n" in text or "\r" in text or len(rest) > LONGEST_RECORD:
            *lines, rest = io.StringIO(rest, newline)
            yield from lines
            if rest.endswith("\n") or len(rest) > LONGEST_RECORD + 2:
                yield rest
                rest = ""
    yield from io.StringIO(rest, newline)


class TextWriter:
    """UTF-8. The bytes of a bad row that could not be decoded go back as they came."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream

    def write(self, text: str) -> None:
        self._stream.write(text.encode(errors="surrogateescape"))

    def close(self) -> None:
        self._stream.flush()
