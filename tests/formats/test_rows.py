"""Plain text, tables, JSONL and Parquet, as people save them."""

import csv
import gzip
import io
import json
import random
from datetime import datetime

import pytest

from accel_pipelines import BadRowError, translate_file
from accel_pipelines.formats.base.records import ReadOptions
from accel_pipelines.formats.tabular.tables import read_tsv
from tests.cipher import enciphered

pytestmark = pytest.mark.version_independent
CELLS = ["", " ", "far", "007", "a, b", "a;b", 'say "so"', "one\ntwo", "a\r\nb", "a\tb", "a\u2028b"]


@pytest.fixture
def through(cipher, tmp_path):
    """The output for a file's content. `through.report` is then the job's."""

    def through(name, content, **options):
        source, target = tmp_path / name, tmp_path / f"de.{name}"
        source.write_bytes(content if isinstance(content, bytes) else content.encode())
        through.report = translate_file(cipher, source, target, overwrite=True, **options)
        return target.read_bytes() if isinstance(content, bytes) else target.read_bytes().decode()

    return through


def test_line_n_is_line_n(through):
    generator = random.Random(0)
    odd = ["far", " ", "\x0b", "\x0c", "\x1c", "\x85", "\u2028", "\rso", "\0so", "\x1b", "\t"]
    for _ in range(30):
        lines = [
            "far" + "".join(generator.choices(odd, k=generator.randrange(5))) for _ in range(9)
        ]
        text = generator.choice(["\n", "\r\n", "\n\n"]).join(lines) + generator.choice(["", "\n"])
        assert through("a.txt", generator.choice(["", "\ufeff"]) + text) == enciphered(text)
    assert through("a.txt", "") == ""


def test_a_line_break_from_the_model_adds_no_line(through, answer_with):
    answer_with(lambda _: "eins\nzwei")
    assert through("a.txt", "one two\n") == "eins zwei\n"


def test_gzip(through):
    assert gzip.decompress(through("a.csv.gz", gzip.compress(b"a\nfar\n"))) == b"a,a_de\nfar,sne\n"
    with pytest.raises(ValueError, match="gzip is damaged"):
        through("a.txt.gz", gzip.compress(b"far\n")[:-5])


def test_encodings(through):
    with pytest.raises(BadRowError, match=r"Line 1 of .* is not UTF-8 .* encoding"):
        through("a.txt", "café\n".encode("cp1252"))
    for encoding in "cp1252", "utf-16":
        output = through("a.csv", "a\ncafé\n".encode(encoding), encoding=encoding)
        assert output.decode() == "\ufeffa,a_de\ncafé,pnsé\n"
    for encoding, mark in ("utf-16-le", ""), ("utf-32-le", "\ufeff"), ("utf-32-be", "\ufeff"):
        for text in "far\n", "\r\nfar", "Привет":
            with pytest.raises(ValueError, match=r"encoding|save the file again"):
                through("a.txt", (mark + text).encode(encoding), skip_bad=True)
    for name in "a.txt", "a.md":  # As on the web, iso-8859-1 has cp1252's signs.
        assert through(name, "café €".encode("cp1252"), encoding="iso-8859-1").decode() == "pnsé €"
    assert through("a.txt", "\ufeffcafé", encoding="cp1252") == "pnsé"
    with pytest.raises(ValueError, match=r"is not UTF-16LE text\. Its byte-order mark"):
        through("a.txt", "far\n".encode("utf-16")[:-1])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", "café 🙂\r\nਊfar\r\n"),
        ("a.tsv", 'text\r\n"café\nso"\r\n'),
        ("a.jsonl", '{"text": "café"}\r\n'),
        ("a.srt", "1\r\n00:00:01,000 --> 00:00:02,000\r\ncafé\r\n"),
        ("a.vtt", "WEBVTT\n\n00:01.000 --> 00:02.000\ncafé\n"),
    ],
    ids=range(5),
)
def test_a_byte_order_mark_decides_the_encoding(through, name, content, encoding):
    expected, marked = through(name, content), f"\ufeff{content}".encode(encoding)
    assert "pnsé" in expected
    assert through(name, marked).decode("utf-8-sig") == expected
    zipped = through(f"{name}.gz", gzip.compress(marked), encoding="cp1252")
    assert gzip.decompress(zipped).decode("utf-8-sig") == expected


def test_tables_keep_every_cell(through):
    generator = random.Random(0)
    for _ in range(70):
        dialect = {
            "delimiter": generator.choice(",;\t"),
            "lineterminator": generator.choice(["\n", "\r\n"]),
            "quoting": generator.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
        }
        rows = [generator.choices(CELLS, k=3) for _ in range(generator.randint(0, 8))]
        text, mark = io.StringIO(), generator.choice(["", "\ufeff"])
        csv.writer(text, **dialect).writerows([["id", "Text", "more"], *rows])
        name = generator.choice(["a.csv", "a.tsv"])
        output = through(name, mark + text.getvalue(), columns="text", formula_guard=False)
        assert output.startswith(mark)
        assert list(csv.reader(io.StringIO(output[len(mark) :], newline=""), **dialect)) == [
            ["id", "Text", "more", "Text_de"],
            *([*row, enciphered(row[1])] for row in rows),
        ]


@pytest.mark.filterwarnings("ignore:Lines . and . of")
@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("a.csv", "Text\n\nid,text\n\n1,far\n,\n", "Text\n\nid,text,text_de\n\n1,far,sne\n,,\n"),
        ("a.csv", "Reviews;\nid;text\n1;a, b", "Reviews;\nid;text;text_de\n1;a, b;n, o"),
        ("a.csv", "sep=;\nid; TEXT \n1;far\n", "sep=;\nid; TEXT ;TEXT_de\n1;far;sne\n"),
        ("a.csv", ",text\n0,Text\n1,far", ",text,text_de\n0,Text,Grkg\n1,far,sne"),
        ("a.csv", "a,text\ntext,far,\nb,so,", "a,text,text_de\ntext,far,sne\nb,so,fb"),
        ("a.csv", '"text"\n"far",""', '"text","text_de"\n"far","sne"'),
        ("a.csv", "text,id\rfar\r", "text,id,text_de\rfar,,sne\r"),
        (
            "a.tsv",
            'id\ttext\n1\t"so far\n2\tfar"\n',
            'id\ttext\ttext_de\n1\t"so far\t"fb sne\n2\tfar"\tsne"\n',
        ),
    ],
    ids=range(8),
)
def test_untidy_tables(through, name, content, expected):
    assert through(name, content, columns="text") == expected


@pytest.mark.filterwarnings("ignore:Lines . and . of")
@pytest.mark.parametrize(
    "title",
    [
        "Report,text\n",
        "Report,text,\n",
        ",text,\n",
        ",,Text\n",
        "Column:,text\nDate:,2024-05-01\n\n",
        "Report,2024\ntext,English\n",
        "Sheet,text,May\n",
        "Sheet,text,May\n\n",
        "Made,by,us,text\n",
        "Report;text\n",
    ],
)
def test_a_title_with_the_columns_name(through, title):
    output = through("a.csv", f"{title}id,text,kind\n1,far,a\n2,text,b\n", columns="text")
    assert output == f"{title}id,text,kind,text_de\n1,far,a,sne\n2,text,b,grkg\n"


@pytest.mark.filterwarnings("ignore:Lines . and . of")
@pytest.mark.parametrize(
    "rows", ["text,far,N/A\nlink,so,3", "text,far,\nlink,so,3", "a,far,b;text;c\nb,so,d;e;f"]
)
def test_a_first_row_with_the_columns_name(through, rows):
    output = through("a.csv", f"kind,text,more\n{rows}", columns="text")
    assert [line.split(",")[-1] for line in output.split("\n")] == ["text_de", "sne", "fb"]


def test_two_rows_that_could_be_the_header(through):
    with pytest.warns(UserWarning, match="Lines 1 and 2 .* Line 1 is taken as the header"):
        output = through("a.csv", "kind,text\nname,text\nbob,far\n", columns="text")
    assert output == "kind,text,text_de\nname,text,grkg\nbob,far,sne\n"


@pytest.mark.parametrize(
    ("content", "expected", "warning"),
    [
        ("Good day.\nfar\n", "Good day.,Tbbq qnl.\nfar,sne\n", "seems to have no header"),
        ('"so, so far we go"\nfar', '"so, so far we go","fb, fb sne jr tb"\nfar,sne', "no header"),
        ("Apple\nfar\n", "Apple,Apple_de\nfar,sne\n", "'Apple', is taken as the header"),
        ("Our list\n\ntext\nfar\n", "Our list\n\ntext,text_de\nfar,sne\n", "Line 3 .* the header"),
        ("# By us\ntext\nfar\n", "# By us\ntext,text_de\nfar,sne\n", "Line 2 .* the header"),
    ],
    ids=range(5),
)
def test_a_lone_columns_first_row_is_not_guessed_in_silence(through, content, expected, warning):
    with pytest.warns(UserWarning, match=warning) as caught:
        assert through("a.csv", content) == expected
    assert len(caught) == 1


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_lone_column_with_a_header(through):
    assert through("a.csv", "Review\nfar") == "Review,Review_de\nfar,sne"
    assert through("a.csv", "text,\nfar,") == "text,,text_de\nfar,,sne"
    with pytest.raises(BadRowError, match="separator=';'"):
        through("a.csv", "text\nso, far\nso\nfar")
    assert through("a.csv", "Why so.\nfar", columns="why so.") == "Why so.,Why so._de\nfar,sne"


@pytest.mark.parametrize(
    ("rows", "texts", "guesses"),
    [
        ('1\t"so\nfar\tgo"\n2\tso\n', ["so\nfar\tgo", "so"], 0),
        ('1\t"so\n2\tgo"\r\n', ["so\n2\tgo"], 0),
        ('1\t"a ""b"""\n2\t"so\n3\tgo"\n', ['a "b"', "so\n3\tgo"], 0),
        ('a\tso "far"\nb\t"so\nc\tgo"\n', ['so "far"', '"so', 'go"'], 0),
        ('a\t"so\nfar\tgo"\n', ["so\nfar\tgo"], 1),
        ('r9\t"so\nr10\tgo"\n', ['"so', 'go"'], 1),
        ('a\t"so\nb\tfar\nc\tfar\nd\tgo"\n', ['"so', "far", "far", 'go"'], 1),
    ],
    ids=range(7),
)
def test_a_tsv_cell_with_a_line_break_and_a_tab(through, rows, texts, guesses):
    through("a.tsv", f"id\ttext\n{rows}", columns="text")
    flags = through.report.flags
    reading = ReadOptions(["text"], ["de"], "utf-8", None, None, False, True)
    records = read_tsv(io.BytesIO(f"id\ttext\n{rows}".encode()), "a.tsv", reading)
    assert [cell.text for record in records for cell in record.units] == texts
    assert flags.get("ambiguous_quotes", 0) == guesses


@pytest.mark.parametrize(
    ("header", "named"),
    [
        ("re\u0301sume\u0301", "résumé"),
        ("résumé", "RE\u0301SUME\u0301"),
        ("full\xa0 text\u200b", "full text"),
        ("\uff34\uff45\uff58\uff54", "text"),
    ],
    ids=range(4),
)
def test_a_name_matches_as_it_looks(through, header, named):
    assert through("a.csv", f"n,{header}\n1,far", columns=named).endswith("_de\n1,far,sne")
    assert through("a.jsonl", json.dumps({header: "far"}), columns=named).endswith('_de": "sne"}')


def test_a_lone_return_in_jsonl(through):
    assert through("a.jsonl", '{"a":\r"far"}\r\n') == '{"a":\r"far", "a_de": "sne"}\r\n'
    assert through("a.jsonl", '{"a":"so"}\r' * 2) == '{"a":"so","a_de":"fb"}\r' * 2
    assert through("a.jsonl", '\ufeff{"a":"so"}\n' * 2).count('"a_de":"fb"') == 2
    output = through("a.jsonl", '{"a":"so\rfar"}\n{"a":"so"}', skip_bad=True)
    assert output == '{"a":"so\rfar"}\n{"a":"so","a_de":"fb"}'
    assert (through.report.rows, through.report.flags) == (2, {"bad_row": 1})


def test_an_existing_column_is_replaced_only_when_asked(through):
    content = "a,A_DE,b\nfar,old,so\n"
    with pytest.raises(ValueError, match="already has the column 'A_DE'"):
        through("a.csv", content, columns="a")
    output = through("a.csv", content, columns=["a", "b"], replace_columns=True)
    assert output == "a,A_DE,b,b_de\nfar,sne,so,fb\n"


def test_formulas_stay_text(through):
    cells = ["=far", "+far", "- far", "@ far", "-5", "+3.5", "-"]
    content = "\n".join(["a", *cells])
    new = [row[1] for row in csv.reader(through("a.csv", content).splitlines()[1:])]
    assert new == ["'=sne", "'+sne", "'- sne", "'@ sne", "-5", "+3.5", "-"]
    assert through.report.guarded_formulas == 4
    assert "'" not in through("a.csv", content, formula_guard=False)


def test_jsonl_keeps_its_own_text(through):
    content = (
        '{"n": 1.10, "a": {"Text": "far\\nso"}, "big": 1e999}\r\n\n{"a":{"Text":null}}\n{"b": 1}'
    )
    assert through("a.jsonl", "\ufeff" + content, columns="a.text") == (
        '{"n": 1.10, "a": {"Text": "far\\nso", "Text_de": "sne\\nfb"}, "big": 1e999}\r\n\n'
        '{"a":{"Text":null,"Text_de":null}}\n{"b": 1}'
    )
    assert through.report.flags == {"missing_column": 1}


def test_jsonl_of_any_shape(through):
    generator = random.Random(0)
    rows = [
        {"a": generator.choice([*CELLS, None, 7, True]), "m": [{"b.c": generator.choice(CELLS)}]}
        for _ in range(200)
    ]
    content = "\n".join(json.dumps(row, ensure_ascii=generator.random() < 0.5) for row in rows)
    output = through("a.jsonl", content, columns=["a", "m.0.b.c"])
    for row in rows:
        row["a_de"] = enciphered(row["a"]) if isinstance(row["a"], str) else row["a"]
        row["m"][0]["b.c_de"] = enciphered(row["m"][0]["b.c"])
    assert list(map(json.loads, output.split("\n"))) == rows


def test_parquet_keeps_types_and_nulls(through):
    import pyarrow.parquet

    texts = ["far", None, "007"] * 400
    columns = {
        "text": pyarrow.array(texts, pyarrow.large_string()),
        "kind": pyarrow.array(texts).dictionary_encode(),
        "when": pyarrow.array(range(1200), pyarrow.timestamp("ns", "UTC")),
        "list": [[1, None], None, []] * 400,
    }
    table, file = pyarrow.table(columns, metadata={"by": "us"}), io.BytesIO()
    pyarrow.parquet.write_table(table, file, row_group_size=700)
    output = through("a.parquet", file.getvalue(), columns=["TEXT", "kind"])
    written = pyarrow.parquet.ParquetFile(io.BytesIO(output)).read()
    assert written.select(list(columns)).to_pylist() == table.to_pylist()
    assert written.select(list(columns)).schema == table.schema
    assert written["text_de"].to_pylist() == written["kind_de"].to_pylist()
    assert written["text_de"].to_pylist() == ["sne", None, "007"] * 400
    assert written.schema.metadata[b"by"] == b"us"
    with pytest.raises(ValueError, match="not text"):
        through("a.parquet", file.getvalue(), columns="when")
    with pytest.raises(ValueError, match="damaged"):
        through("a.parquet", file.getvalue()[:-9], columns="text")


def test_parquet_with_hadoops_lz4(through):
    import pyarrow.parquet

    pyarrow.parquet.write_table(
        pyarrow.table({"a": ["far"]}), file := io.BytesIO(), compression="lz4"
    )
    # pyarrow cannot write it. In the footer, the codec follows the column's path: 7 becomes 5.
    content = file.getvalue().replace(b"\x01a\x15\x0e", b"\x01a\x15\x0a")
    assert content != file.getvalue()
    written = pyarrow.parquet.ParquetFile(io.BytesIO(through("a.parquet", content))).read()
    assert written.to_pylist() == [{"a": "far", "a_de": "sne"}]


def test_parquet_from_spark_and_pandas(through):
    import pandas
    import pyarrow.parquet

    table, file = pyarrow.table({"a": ["far"], "until": [datetime(9999, 12, 31)]}), io.BytesIO()
    pyarrow.parquet.write_table(
        table, file, use_deprecated_int96_timestamps=True, store_schema=False
    )
    output = io.BytesIO(through("a.parquet.gz", file.getvalue(), columns="a"))
    written = pyarrow.parquet.ParquetFile(output, coerce_int96_timestamp_unit="us").read()
    assert written["until"].to_pylist() == [datetime(9999, 12, 31)]

    kinds = pandas.Categorical([f"{number:0200}" for number in range(10_000)])
    content = pandas.DataFrame({"a": "far", "a_de": 1, "kind": kinds}).convert_dtypes().to_parquet()
    output = through("a.parquet", content, columns="a", replace_columns=True)
    assert set(pandas.read_parquet(io.BytesIO(output))["a_de"]) == {"sne"}
    assert pyarrow.parquet.ParquetFile(io.BytesIO(output)).num_row_groups == 1


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "id,texts\n1,far\n", "no column 'text'.*Did you mean 'texts'"),
        ("a.csv", "text,text\na,b\n", "2 columns named"),
        ("a.csv", "", "no header"),
        ("a.csv", "id,text\n1,a, b\n", "Line 2 .* has 3 cells"),
        ("a.csv", 'id,text\n1,"far\n2,so\n', "Line 2 .* quotation mark"),
        ("a.csv", 'id,text\n1,"far\n' + "2,so\n" * 300_000, "Line 2 .* 1,000,000 characters"),
        ("a.csv", ",kind,body\n0,text,far\n1,a,so\n", "Check columns"),
        ("a.csv", "kind,body\r\r\ntext,far\r\r\na,so\r\r\n", "Check columns"),
        ("a.jsonl", '{"body": "far"}\n', "no column 'text'. It has: 'body'"),
        ("a.jsonl", '[\n{"text": "far"}\n]', "Line 1 .* not JSON"),
        ("a.jsonl", '{"text": ["far"]}', "Line 1 .* a list"),
        ("a.jsonl", '{"text": "far", "text_de": ""}', "already has"),
        ("a.jsonl", "x" * 3_000_000, "Line 1 .* 1,000,000 characters"),
        ("a.txt", "far", "has no columns"),
        ("a.xyz", "far", "format"),
    ],
    ids=range(15),
)
def test_the_cause_is_named(through, name, content, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        through(name, content, columns="text")
    assert [file.name for file in tmp_path.iterdir()] == [name]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("map.ts", '<?xml version="1.0"?>\n<tileset>\n</tileset>\n'),
        ("main.ts", 'import { a } from "b"\n\nconsole.log(a)\n'),
        ("run.pl", "use strict;\nmy $a = 1;\n"),
        ("Program.cs", "using System;\nclass A\n{\n}\n"),
        ("model.pt", "PK\x03\x04\0\0archive/data.pkl"),
        ("install", "#!/bin/sh\necho so far\n"),
        ("Makefile", "all:\n\techo so far\n"),
    ],
    ids=range(7),
)
def test_a_program_is_no_corpus(through, name, content):
    with pytest.raises(ValueError, match="format"):
        through(name, content)
    assert through(name, content, format="text").count("\n") == content.count("\n")


@pytest.mark.parametrize("name", ["train.en", "news.ts", "train.pl", "test.cs", "notes"])
def test_a_corpus(through, name):
    content = "So far, so good.\nuse it well;\nfar (so far)\n"
    assert through(name, content) == enciphered(content)
