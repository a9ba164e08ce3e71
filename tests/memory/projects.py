"""An input and its output in each format, as an author and a translator work on them."""

import csv
import io
import json
import re
from dataclasses import dataclass
from operator import itemgetter
from pathlib import Path

import docx
import openpyxl
from babel.messages import pofile


@dataclass
class Item:
    id: int
    source: str
    price: int
    start: int = 0  # of its cue, in seconds


class Project:
    """`texts` are the output's, in the order in which the job wrote them."""

    has_ids = False  # by which anyone could tell equal sources apart
    options = {}  # noqa: RUF012

    def __init__(self):
        self.source, self.target = Path(f"in{self.suffix}"), Path(f"out{self.suffix}")

    def read(self):
        return self.target.read_text("utf-8-sig")

    def save_again(self, rng):
        text = self.read().replace("\n", rng.choice(["\n", "\r\n"]))
        self.target.write_bytes(text.encode(rng.choice(["utf-8", "utf-8-sig"])))


class Text(Project):
    suffix, gap = ".txt", "\n"

    def write(self, items):
        self.source.write_text(self.gap.join(item.source for item in items) + "\n")

    def texts(self, items):
        return self.read().rstrip("\n").split(self.gap)

    def correct(self, items, at, text):
        texts = self.texts(items)
        texts[at] = text
        self.target.write_text(self.gap.join(texts) + "\n", "utf-8")


class Markdown(Text):
    suffix, gap = ".md", "\n\n"


class Subtitles(Project):
    suffix = ".srt"

    def write(self, items):
        def time(seconds):
            return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02},000"

        self.source.write_text("\n".join(
            f"{number}\n{time(item.start)} --> {time(item.start + 1)}\n{item.source}\n"
            for number, item in enumerate(items, 1)
        ))  # fmt: skip

    def texts(self, items):
        return self.read().split("\n")[2::4]

    def correct(self, items, at, text):
        lines = self.read().split("\n")
        lines[2 + 4 * at] = text
        self.target.write_text("\n".join(lines), "utf-8")


class Word(Project):
    suffix = ".docx"

    def write(self, items):
        document = docx.Document()
        document.styles.element.clear()  # They are most of the file.
        for item in items:
            document.add_paragraph(item.source)
        document.save(self.source)

    def texts(self, items):
        return [each.text for each in docx.Document(self.target).paragraphs]

    def correct(self, items, at, text):
        document = docx.Document(self.target)
        document.paragraphs[at].text = text
        document.save(self.target)

    def save_again(self, rng):
        docx.Document(self.target).save(self.target)


class Table(Project):
    has_ids, options = True, {"columns": "text"}

    def write(self, items):
        rows = [{"id": f"{x.id:03}", "price": f"{x.price}.50", "text": x.source} for x in items]
        self.save(self.source, rows)

    def texts(self, items):
        by_id = {int(row["id"]): row["text_de"] for row in self.load()}
        return [by_id[item.id] for item in items]

    def correct(self, items, at, text):
        rows = self.load()
        next(row for row in rows if int(row["id"]) == items[at].id)["text_de"] = text
        self.save(self.target, rows)

    def save_again(self, rng):
        """As a spreadsheet would, after a sort."""
        rows = [row | {"id": int(row["id"]), "price": float(row["price"])} for row in self.load()]
        if rng.random() < 0.5:
            rows.sort(key=itemgetter(rng.choice(["text", "price"])))
        if rng.random() < 0.5 and "Ã" not in str(rows):
            rows = [row | {"text_de": row["text_de"].encode().decode("cp1252")} for row in rows]
        self.save(self.target, rows, rng.choice(",;"))


class Csv(Table):
    suffix = ".csv"

    def load(self):
        return list(csv.DictReader(io.StringIO(self.read()), delimiter=self.read()[2]))

    def save(self, file, rows, separator=","):
        with file.open("w", newline="", encoding="utf-8") as stream:
            writer = csv.writer(stream, delimiter=separator)
            writer.writerows([list(rows[0]), *(row.values() for row in rows)])


class JsonLines(Table):
    suffix = ".jsonl"

    def load(self):
        return list(map(json.loads, self.read().splitlines()))

    def save(self, file, rows, separator=","):
        lines = (json.dumps(row, ensure_ascii=separator == ";") + "\n" for row in rows)
        file.write_text("".join(lines), "utf-8")


class Workbook(Table):
    suffix = ".xlsx"

    def load(self):
        header, *rows = openpyxl.load_workbook(self.target).active.values
        return [dict(zip(header, row, strict=True)) for row in rows]

    def save(self, file, rows, separator=None):
        book = openpyxl.Workbook()
        for row in [list(rows[0]), *(list(row.values()) for row in rows)]:
            book.active.append(row)
        book.save(file)


class Catalog(Project):
    suffix, has_ids = ".po", True

    def write(self, items):
        header = 'msgid ""\nmsgstr "Content-Type: text/plain; charset=UTF-8\\n"\n'
        entries = (f'\nmsgctxt "c{x.id}"\nmsgid "{x.source}"\nmsgstr ""\n' for x in items)
        self.source.write_text(header + "".join(entries))

    def messages(self, items):
        catalog = pofile.read_po(io.StringIO(self.read()))
        return [catalog.get(item.source, f"c{item.id}") for item in items]

    def texts(self, items):
        return [message.string for message in self.messages(items)]

    def correct(self, items, at, text):
        """And approves it."""
        head = f'msgctxt "c{items[at].id}"\nmsgid "{items[at].source}"\nmsgstr '
        entry = rf'(?:#, fuzzy\n)?{re.escape(head)}".*"'
        new, count = re.subn(entry, f'{head}"{text}"', self.read())
        assert count == 1
        self.target.write_text(new, "utf-8")

    def save_again(self, rng):
        """Or as an editor that writes a header of its own."""
        if rng.random() < 0.5:
            return super().save_again(rng)
        catalog = pofile.read_po(io.StringIO(self.read()))
        with self.target.open("wb") as stream:
            return pofile.write_po(stream, catalog, width=0, sort_output=rng.random() < 0.5)


PROJECTS = [Text, Csv, JsonLines, Workbook, Markdown, Word, Catalog, Subtitles]
