"""Jupyter's notebooks. Each Markdown cell is a document within the notebook's JSON."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from html import escape
from itertools import groupby

from accel_pipelines.formats.base.json_object import check_object
from accel_pipelines.formats.base.json_text import Member, members
from accel_pipelines.formats.base.records import ReadOptions
from accel_pipelines.formats.base.source_document import SourceDocument
from accel_pipelines.formats.markup.markdown import Markdown, Range
from accel_pipelines.formats.markup.markdown_dialects import Dialect
from accel_pipelines.formats.markup.markdown_parser import inline_tokens

# Jupyter takes maths out before it reads Markdown, so it may hold bars, or lines that look like a
# list's. We put it into the marks of server-side code meanwhile, which Markdown and HTML both keep.
_MATHS = re.compile(
    r"(?P<fence>`{3,}|~{3,}).*?(?:(?P=fence)|\Z)|(?P<code>`+)(?:(?!\n\s*\n).){1,2000}?(?P=code)"
    r"|</?[A-Za-z][^<>]*>|\]\([^()\n]*\)"
    r"|(?P<maths>\$\$(?:\\.|[^$\\]){1,10000}\$\$|\\(?:eq)?ref\{[^{}]*\}"
    r"|\\\\\(.{1,1000}?\\\\\)|\\\\\[.{1,1000}?\\\\\]"
    r"|\\begin\{(?P<name>\w+\*?)\}.{1,10000}?\\end\{(?P=name)\}"
    r"|\$(?!\d[^$]{0,1000}\$\d)(?:\\.|(?!\n\s*\n)[^$\\`]){1,1000}\$)|\\.",
    re.S,
)
_HIDDEN = re.compile("<%=\ue000([0-9a-f]+)%>")


def parse(data: bytes, name: str, options: ReadOptions) -> SourceDocument:
    return _Notebook(data, name, options)


class _Notebook(SourceDocument):
    def __init__(self, data: bytes, name: str, options: ReadOptions) -> None:
        super().__init__(data, name, options)
        self._cells: list[SourceDocument] = []
        cells = self._members(check_object(self)).get("cells")
        if cells is None or not isinstance(cells.value, list):
            raise ValueError(
                f"{name} has no list of cells. If it is a notebook from before format 4, convert "
                "it with jupyter nbconvert --to notebook."
            )
        for cell in members(self.source, cells.start):
            kind = cell.value.get("cell_type") if isinstance(cell.value, dict) else None
            number = int(cell.key) + 1
            if kind == "markdown":
                self._read(self._members(cell.start).get("source", cell), number)
            elif kind not in ("code", "raw"):
                options.warn(f"Cell {number} of {name} stays, as its type {kind!r:.40} is unknown.")

    def _members(self, start: int) -> dict[str | int, Member]:
        return {each.key: each for each in members(self.source, start)}

    def _read(self, source: Member, number: int) -> None:
        lines = source.value if isinstance(source.value, list) else [source.value]
        if not all(isinstance(line, str) for line in lines):
            raise self.error(source.start, "has a cell whose source is no text")
        data = _MATHS.sub(_hidden, "".join(lines)).encode(errors="surrogatepass")
        options = replace(self.options, encoding="utf-8")
        cell = SourceDocument(data, f"cell {number} of {self.name}", options)
        _Cell(cell, Dialect.EXTENDED, has_front_matter=number == 1).read()
        for text in cell.texts:
            self.add(text, source.start)
        self.links += cell.links
        self._cells.append(cell)
        self.replace(source.start, source.end, partial(self._written, source, cell, data))

    def _written(self, source: Member, cell: SourceDocument, old: bytes) -> str | None:
        if (new := cell.write()) == old:
            return None
        text = _HIDDEN.sub(_shown, new.decode())
        if isinstance(source.value, str):
            return self._string(text)
        lines = list(members(self.source, source.start))
        known = {line.value: self.source[line.start : line.end] for line in lines}
        own = (known.get(line) or self._string(line) for line in re.findall(r".*\n|.+", text))
        head, tail = (
            self.source[source.start : lines[0].start],
            self.source[lines[-1].end : source.end],
        )
        return head + f",{lines[-1].indent}".join(own) + tail

    @cached_property
    def _escapes(self) -> tuple[bool, dict[int, str]]:
        """Whether the file escapes all but ASCII, and the signs of HTML that it always escapes."""
        source, signs = (
            self.source,
            {sign: f"\\u{ord(sign):04x}" for sign in "<>&'="} | {"/": r"\/"},
        )
        used = {
            ord(s): own
            for s, own in signs.items()
            if s not in source.replace(own, "") and own in source
        }
        return source.isascii() and bool(re.search(r"(?<!\\)\\u(?!00[0-7])", source)), used

    def _string(self, text: str) -> str:
        return json.dumps(text, ensure_ascii=self._escapes[0]).translate(self._escapes[1])

    @property
    def rest(self) -> str:
        return super().rest + "".join(cell.rest for cell in self._cells)


class _Cell(Markdown):
    def _groups(self, lines: Sequence[Range]) -> Iterator[list[Range]]:
        """Displayed maths keeps its own lines, which other readers of notebooks need."""

        def is_displayed(line: Range) -> bool:
            found = _HIDDEN.fullmatch(self._source[slice(*line)].rstrip())
            return bool(found and _shown(found).startswith(("$$", "\\begin")))

        for is_maths, run in groupby(lines, is_displayed):
            yield from () if is_maths else super()._groups(list(run))

    def _slugs_of(self, content: str) -> list[str]:
        """GitHub's name, which most sites have, and Jupyter's, which keeps capitals and signs."""
        tokens = inline_tokens(content := _HIDDEN.sub(_shown, content), self._environment)
        words = "".join(t.content for t in tokens if t.type not in ("html_inline", "image"))
        return [super()._slugs_of(content)[0], escape(words.replace(" ", "-"))]


def _hidden(found: re.Match[str]) -> str:
    maths = found["maths"] and found["maths"].encode(errors="surrogatepass")
    return f"<%=\ue000{maths.hex()}%>" if maths else found[0]


def _shown(found: re.Match[str]) -> str:
    return bytes.fromhex(found[1]).decode(errors="surrogatepass")
