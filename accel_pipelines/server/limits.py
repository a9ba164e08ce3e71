"""What the server refuses. It imports nothing of the extra's, since `--help` shows the defaults."""

from dataclasses import dataclass

FILE_FACTOR = 10  # A file may have this many times a request's characters, and its time.
MOST_ALTERNATIVES = 10
_BYTES_PER_CHARACTER = 12  # at most, as JSON or a form escapes one
_OTHER_FIELDS = 16_384  # in bytes


class Refusal(Exception):
    """Its message is for the client, and may quote the request."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


@dataclass(frozen=True)
class Limits:
    characters: int = 50_000
    megabytes: int = 10  # of a file
    queue: int = 256
    seconds: int = 120

    @property
    def file_bytes(self) -> int:
        return self.megabytes * 1_000_000

    def body_bytes(self, has_file: bool) -> int:
        own = self.file_bytes if has_file else _BYTES_PER_CHARACTER * self.characters
        return own + _OTHER_FIELDS

    def too_large(self, has_file: bool) -> Refusal:
        if has_file:
            return Refusal(413, f"The file has more than {self.megabytes} MB, which is the limit.")
        return Refusal(
            413, f"The text has more than {self.characters:,} characters, which is the limit."
        )
