"""What holds of the readers for any input, on seeded random files and on very large ones."""

import csv
import io
import json
import os
import random

import pytest

from accel_pipelines.formats.base.lines import Lines
from accel_pipelines.formats.base.records import ReadOptions
from accel_pipelines.formats.registry import FORMATS
from accel_pipelines.formats.tabular.rows import _csv as own_csv

pytestmark = [pytest.mark.version_independent, pytest.mark.filterwarnings("ignore::UserWarning")]
PIECES = ["far", "é", "🙂", "ਊ", " ", ",", ";", "\t", '"', "\n", "\r", "\r\n", "\u2028", "\x85"]


class Trickle(io.BytesIO):
    """A pipe may give any number of bytes at a time."""

    def read1(self, size):
        return self.read(random.Random(self.tell()).randint(1, 5))


def texts(generator, count, most=6):
    return ["".join(generator.choices(PIECES, k=generator.randrange(most))) for _ in range(count)]


def read(format, content, columns=("text",), replace=False):
    reading = ReadOptions(columns, ["de"], "utf-8", None, None, replace, False)
    stream = io.BytesIO(content if isinstance(content, bytes) else content.encode())
    return list(FORMATS[format].read(stream, "file", reading))


def written(records):
    return "".join(each.render([cell.text.upper() for cell in each.units]) for each in records)


def test_lines_are_pythons_in_any_encoding_and_chunks():
    generator = random.Random(0)
    for text in texts(generator, 400, most=30):
        encoding = generator.choice(["utf-8", "utf-16-le", "utf-16-be"])
        mark = "\ufeff" if encoding != "utf-8" else generator.choice(["", "\ufeff"])
        for newline in "", "\n":
            lines = Lines(Trickle((mark + text).encode(encoding)), "file", "utf-8", not newline)
            assert [line.whole for line in lines] == list(io.StringIO(text, newline))
            assert lines.mark == mark


def test_a_short_first_line_of_a_live_pipe_is_not_held_back():
    reading, writing = os.pipe()
    os.set_blocking(reading, False)
    with open(reading, "rb") as stream, open(writing, "wb", buffering=0) as pipe:
        lines = Lines(stream, "pipe", "utf-8", False)
        for text in "a\n", "é\n":
            pipe.write(text.encode())
            assert next(lines).whole == text


def test_the_callers_limit_for_a_csv_cell_neither_counts_nor_changes():
    seen = []

    class Watched(io.BytesIO):
        def read1(self, size):
            seen.append(csv.field_size_limit())
            return super().read1(size)

    before = csv.field_size_limit(5)
    try:
        stream = Watched(b"text\n" + (b"far " * 40_000 + b"\n") * 60)
        records = list(FORMATS["csv"].read(stream, "file", ReadOptions(["text"], ["de"])))
    finally:
        csv.field_size_limit(before)
    assert set(seen) == {5} and not any(record.problem for record in records)


def test_a_header_tells_the_separator_though_its_name_fits_with_another():
    assert written(read("csv", "text\t\nfar\t1\n")) == "text\t\ttext_de\nfar\t1\tFAR\n"


def test_tables_that_a_csv_writer_made_keep_every_cell():
    generator = random.Random(0)
    for _ in range(600):
        format, separator = generator.choice([("csv", ","), ("csv", ";"), ("tsv", "\t")])
        names = ["id", "text", "more"][: generator.randint(2, 3)]
        rows = [[str(n), *texts(generator, len(names) - 1)] for n in range(generator.randint(1, 6))]
        csv.writer(file := io.StringIO(), delimiter=separator).writerows([names, *rows])
        title = generator.choice(["", "", "Report\n", f"text{separator}\n\n"])
        output = written(read(format, title + file.getvalue()))
        assert output.startswith(title)
        assert list(csv.reader(io.StringIO(output[len(title) :], ""), delimiter=separator)) == [
            [*names, "text_de"],
            *([*row, row[1].upper()] for row in rows),
        ]


def test_tsv_without_quoting_keeps_every_row():
    generator = random.Random(0)
    for _ in range(300):
        cells = generator.choices(["far", '"far', 'far"', '5" far', '"so" far'], k=8)
        records = read("tsv", "id\ttext\n" + "".join(f"{n}\t{c}\n" for n, c in enumerate(cells)))
        assert [cell.text for each in records for cell in each.units] == cells


def test_jsonl_with_any_white_space():
    generator = random.Random(0)
    for _ in range(200):
        rows = [{"text": text, "more": [{"a": text}]} for text in texts(generator, 4)]
        space, end = generator.choice(["", " ", "\r", "\t\r"]), generator.choice(["\n", "\r\n"])
        options = {"separators": (f",{space}", f":{space}"), "ensure_ascii": False}
        output = written(read("jsonl", end.join(json.dumps(row, **options) for row in rows)))
        expected = [row | {"text_de": row["text"].upper()} for row in rows]
        assert list(map(json.loads, output.split("\n"))) == expected


@pytest.mark.parametrize("format", ["text", "csv", "tsv", "jsonl"])
def test_any_bytes_are_kept_or_refused_by_name(format):
    generator = random.Random(0)
    pieces = [each.encode() for each in [*PIECES, "text", "7", '{"text":"', '"}', "\0"]] + [b"\xff"]
    for _ in range(1500):
        content = b"".join(generator.choices(pieces, k=generator.randrange(25)))
        try:
            output = written(read(format, content, generator.choice([(), ("text",)])))
        except ValueError as error:
            assert type(error) is ValueError and "file" in str(error)
        else:
            assert output.count("far") + output.count("FAR") >= content.count(b"far")


def test_very_wide_rows():
    assert written(read("csv", "text\nfar" + "," * 900_000)) == "text,text_de\nfar,FAR"
    empty = ',""' * 200_000
    records = read("csv", f"text,text_de{empty}\nfar,old{empty}", replace=True)
    assert written(records) == f"text,text_de{empty}\nfar,FAR{empty}"


@pytest.mark.parametrize(
    ("format", "line"), [("csv", '1","far\n'), ("tsv", '1"\t"far\n'), ("jsonl", '{"text":\r')]
)
def test_bad_lines_are_not_read_again_and_again(format, line, monkeypatch):
    """Each leaves a quotation mark or a brace open."""
    fed, reader = [], own_csv.reader
    monkeypatch.setattr(
        own_csv, "reader", lambda lines, **more: reader((fed.append(x) or x for x in lines), **more)
    )
    header = {"csv": "id,text\n", "tsv": "id\ttext\n", "jsonl": '{"text": "so"}\r'}[format]
    assert len(read(format, header + line * 5000)) == 5001
    assert len(fed) < 3 * 5000 and (format == "jsonl" or fed)
