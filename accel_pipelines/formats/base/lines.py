"""Text files, as numbered lines."""

import codecs
import gzip
import io
import re
import zlib
from collections.abc import Iterator
from functools import partial
from typing import IO, NamedTuple

import webencodings

from accel_pipelines.common.wording import Option

LONGEST_RECORD = 1_000_000  # in characters
BYTE_ORDER_MARK = "\ufeff"
GZIP_ERRORS = gzip.BadGzipFile, EOFError, zlib.error
_SURROGATE = re.compile("[\ud800-\udfff]")
_UNDECODED = re.compile("[\udc80-\udcff]")
# UTF-16 without its mark can pass for UTF-8, with a control character beside each letter.
_NO_TEXT = re.compile("\0|.?(?:[^\0-\b][\0-\b]){3}", re.DOTALL)
_FIRST_LINES, _CHUNK = 5, 8192
_REMEDY_IF_MARKED = "Its byte-order mark says that it is, so save the file again as UTF-8"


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


def with_whole_characters(text: str) -> str:
    """Escapes give an emoji as the two halves that UTF-16 has for it."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def has_half_a_pair(text: str) -> bool:
    return not text.isascii() and bool(_SURROGATE.search(text))


def damaged_gzip(place: str, error: Exception) -> ValueError:
    return ValueError(f"{place} cannot be read, as the gzip is damaged: {error}")


def too_large(place: str, limit: int = LONGEST_RECORD, unit: str = "characters") -> ValueError:
    return ValueError(f"{place} has more than {limit:,} {unit}, which is the limit.")


class Lines:
    """The one way from bytes to text. Bytes that cannot be decoded show in `problem_in`."""

    def __init__(
        self, stream: IO[bytes], name: str, encoding: str, lone_returns: bool, remedy: str = ""
    ) -> None:
        """`encoding` is for a file without a byte-order mark. `lone_returns` says whether a
        carriage return ends a line by itself."""
        self.name, self._remedy, self._count = name, remedy, 0
        label = webencodings.lookup(encoding)  # As on the web, iso-8859-1 has cp1252's quotes.
        codec = label.codec_info if label else codecs.lookup(encoding)
        self._named = webencodings.Encoding(encoding, codec)
        self._decoder = webencodings.IncrementalDecoder(self._named, "surrogateescape")
        self._texts = self._decoded(stream)
        self._lines = _split(self._texts, "" if lone_returns else "\n")

    def __iter__(self) -> Iterator[Line]:
        return self

    def __next__(self) -> Line:
        self._count += 1
        whole = next(self._lines)
        if self._count <= _FIRST_LINES and _NO_TEXT.match(whole):
            raise ValueError(f"{self.place(self._count)} {self.not_text}.")
        whole = whole.lstrip(BYTE_ORDER_MARK) if self._count == 1 else whole
        if len(text := whole.rstrip("\r\n")) > LONGEST_RECORD:
            raise too_large(self.place(self._count))
        return Line(self._count, text, whole[len(text) :])

    def as_one_text(self, longest: int) -> str | None:
        """In place of the lines. None if it has more characters than that."""
        texts, size = [], 0
        for text in self._texts:
            if not size and _NO_TEXT.match(text):
                raise ValueError(f"{self.name} {self.not_text}.")
            if (size := size + len(text)) > longest:
                return None
            texts.append(text)
        return "".join(texts)

    def place(self, number: int) -> str:
        return f"Line {number} of {self.name}"

    def problem_in(self, text: str) -> str | None:
        return self.not_text if not text.isascii() and _UNDECODED.search(text) else None

    @property
    def _used(self) -> webencodings.Encoding:
        return self._decoder.encoding or self._named

    @property
    def codec(self) -> str:
        return self._used.codec_info.name

    @property
    def is_marked(self) -> bool:
        return self._used is not self._named

    @property
    def mark(self) -> str:
        """For an output in UTF-8, which spreadsheets and players know only by its mark."""
        return BYTE_ORDER_MARK if self.is_marked or not self.codec.startswith("utf-8") else ""

    @property
    def not_text(self) -> str:
        usual = f"Name the file's encoding with {Option.ENCODING}, such as cp1252 or utf-16"
        remedy = _REMEDY_IF_MARKED if self.is_marked else self._remedy or usual
        return f"is not {self._used.name.upper()} text. {remedy}"

    def _decoded(self, stream: IO[bytes]) -> Iterator[str]:
        read = partial(getattr(stream, "read1", stream.read), _CHUNK)
        try:
            first = read()
            # The decoder would wait for a third byte, which a live pipe may never send.
            yield self._decoder.decode(first, final=len(first) < 3 and first.endswith(b"\n"))
            yield from map(self._decoder.decode, iter(read, b"") if first else ())
            yield self._decoder.decode(b"", final=True)
        except UnicodeError:
            near = f"{self.place(self._count)}, or one soon after it," if self._count else self.name
            raise ValueError(f"{near} {self.not_text}.") from None
        except GZIP_ERRORS as error:
            place = self.place(self._count) if self._count else self.name
            raise damaged_gzip(place, error) from None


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

    def write(self, rendered: str | bytes) -> None:
        """A document has encoded itself."""
        if isinstance(rendered, str):
            rendered = rendered.encode(errors="surrogateescape")
        self._stream.write(rendered)

    def close(self) -> None:
        self._stream.flush()
