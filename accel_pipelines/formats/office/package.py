"""An archive of parts. Those that are not translated are written back as they were."""

import copy
import io
import posixpath
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from urllib.parse import unquote

from accel_pipelines.formats.base.inline import Text
from accel_pipelines.formats.base.lines import too_large
from accel_pipelines.formats.base.records import ReadOptions
from accel_pipelines.formats.base.source_document import LARGEST_DOCUMENT, SourceDocument
from accel_pipelines.formats.base.tree import Node
from accel_pipelines.formats.base.xml_tree import read_xml

LARGEST_ARCHIVE = 1_000_000_000  # in bytes
_LARGEST_UNPACKED, _MOST_PARTS = 2_000_000_000, 50_000
_MOST_EXPANSION, _FREE_EXPANSION = 200, 20_000_000  # times its size, and bytes
_COMPOUND_FILE = b"\xd0\xcf\x11\xe0"


class Package:
    def __init__(self, data: bytes, name: str, options: ReadOptions) -> None:
        self.name, self.options = name, replace(options, encoding="utf-8")
        self.size, self.links = len(data), list[str]()
        self.texts: list[Text] = []
        self._documents: dict[str, SourceDocument] = {}
        if data.startswith(_COMPOUND_FILE):
            raise ValueError(
                f"{name} is encrypted, or in the format of Office 2003. Save it without a "
                "password, in the newer format."
            )
        with self._as_damage():
            self._archive = zipfile.ZipFile(io.BytesIO(data))
        members = self._archive.infolist()
        self._names = {each.filename.lower(): each.filename for each in members}
        most = min(_LARGEST_UNPACKED, _MOST_EXPANSION * len(data) + _FREE_EXPANSION)
        if len(members) > _MOST_PARTS:
            raise too_large(name, _MOST_PARTS, "parts")
        if sum(each.file_size for each in members) > most:
            raise ValueError(f"{name} unpacks to more than {most:,} bytes, its size's limit.")
        if any(each.flag_bits & 1 for each in members):
            raise ValueError(f"{name} is encrypted. Save it without a password.")
        if {each.compress_type for each in members} - {zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED}:
            raise ValueError(f"{name} is packed in a way that its format does not allow.")
        with self._as_damage():
            if (damaged := self._archive.testzip()) is not None:
                raise zipfile.BadZipFile(f"{damaged} cannot be unpacked")

    @contextmanager
    def _as_damage(self) -> Iterator[None]:
        try:
            yield
        except (zipfile.BadZipFile, EOFError, NotImplementedError, ValueError, zlib.error) as error:
            raise ValueError(f"{self.name} is damaged, or is no ZIP archive: {error}.") from None

    def has(self, part: str) -> bool:
        return part.lower() in self._names

    def data_of(self, part: str) -> bytes:
        if not self.has(part):
            raise ValueError(f"{self.name} is damaged, or of another format: it has no {part}.")
        member = self._archive.getinfo(self._names[part.lower()])
        if member.file_size > LARGEST_DOCUMENT:
            raise too_large(self.place(part), LARGEST_DOCUMENT, "bytes")
        with self._archive.open(member) as stream:
            return stream.read(member.file_size)

    def place(self, part: str) -> str:
        return f"{part} in {self.name}"

    def xml(self, part: str) -> tuple[SourceDocument, Node]:
        return read_xml(self.data_of(part), self.place(part), self.options)

    def keep(self, part: str, document: SourceDocument) -> None:
        """Call it once the part has been read."""
        self._documents[self._names[part.lower()]] = document
        self.size += document.size
        for text in document.texts:
            text.line, text.label = None, text.label or part
        self.texts += document.texts

    def for_edits(self, *parts: str) -> dict[str, tuple[SourceDocument, Node]]:
        """Those of them that exist. They have no texts of their own."""
        opened = {part: self.xml(part) for part in parts if self.has(part)}
        for part, (document, _) in opened.items():
            self.keep(part, document)
        return opened

    def parts_by_type(self, kinds: re.Pattern[str]) -> list[str]:
        """Of an Office file, in an order that does not depend on who saved it."""
        parts = {
            each.attributes.get("PartName", "").lstrip("/")
            for each in self.xml("[Content_Types].xml")[1].named("Override")
            if kinds.search(each.attributes.get("ContentType", ""))
        }
        return sorted(
            filter(self.has, parts), key=lambda p: re.sub(r"\d+", lambda n: n[0].zfill(9), p)
        )

    def related(self, part: str) -> dict[str, tuple[str, str]]:
        """By id, the last word of each relationship's type, and the part that it leads to."""
        folder, name = posixpath.split(part)
        if not self.has(relationships := posixpath.join(folder, "_rels", f"{name}.rels")):
            return {}
        found = (each.attributes for each in self.xml(relationships)[1].elements)
        return {
            own.get("Id", ""): (own.get("Type", "").rpartition("/")[2], beside(part, own["Target"]))
            for own in found
            if "Target" in own and own.get("TargetMode") != "External"
        }

    def main_part(self, root: str, kind: str) -> str:
        parts = [part for own, part in self.related("").values() if own == "officeDocument"]
        if not parts or not self.has(parts[0]) or root.encode() not in self.data_of(parts[0])[:500]:
            raise ValueError(f"{self.name} is damaged, or is no {kind}.")
        return parts[0]

    @property
    def rest(self) -> str:
        return "".join(document.rest for document in self._documents.values())

    def write(self) -> bytes:
        with zipfile.ZipFile(stream := io.BytesIO(), "w") as archive:
            archive.comment = self._archive.comment
            for member in self._archive.infolist():
                document, own = self._documents.get(member.filename), copy.copy(member)
                own.extra = b""  # It may hold the old sizes, and EPUB allows its first part none.
                archive.writestr(own, document.write() if document else self._archive.read(member))
        return stream.getvalue()


def beside(part: str, link: str) -> str:
    path = posixpath.join("/", posixpath.dirname(part), unquote(link))
    return posixpath.normpath(path).lstrip("/")
