"""DOCX, PPTX, XLSX and EPUB."""

import zipfile

import openpyxl
import pytest

from tests.cipher import enciphered
from tests.formats.archives import BOOK, archive, members_of
from tests.formats.conftest import sample

pytestmark = pytest.mark.version_independent


def rows_of(file, sheet="Reviews"):
    return [list(row) for row in openpyxl.load_workbook(file)[sheet].iter_rows(values_only=True)]


def test_the_model_reads_no_field_code_and_no_half_word(translate, answer_with):
    asked = answer_with(str)
    translate("report.docx", aligns=True)
    assert {
        "The door of the old house is open.",
        "See page [1] or the website for more information.",
    } < {*asked}


@pytest.mark.parametrize(
    ("name", "part", "sign"),
    [
        ("report.docx", "word/document.xml", b"<w:bidi/>"),
        ("talk.pptx", "ppt/slides/slide1.xml", b'rtl="1"'),
    ],
)
def test_paragraphs_take_the_targets_direction(name, part, sign, translate, cipher):
    assert sign in members_of(output := translate(name, tgt_lang="ar"))[part]
    assert sign not in members_of(translate(name, output.read_bytes()))[part]


def test_what_a_formula_seeks_by_a_pattern_stays(translate, cipher, tmp_path):
    book = openpyxl.Workbook()
    book.active.oddHeader.center.text = "Page &P"
    book.active.append(["Done", "Late again", "Very urgent", "Other"])
    book.active.append(['=COUNTIF(A1,"<>Done")', '=COUNTIF(B1,"Late*")', '=SEARCH("urgent",C1)'])
    book.save(tmp_path / "a.xlsx")
    with pytest.warns(UserWarning, match="stay as they are"):
        output = translate("a.xlsx")
    assert rows_of(output, "Sheet")[0] == ["Done", "Late again", "Very urgent", "Bgure"]
    assert openpyxl.load_workbook(output).active.oddHeader.center.text == "Cntr &P"


def test_a_doubled_ampersand_in_a_page_header_starts_no_code(translate, tmp_path):
    book = openpyxl.Workbook()
    book.active.oddHeader.center.text = "Our R&&D plan &&&P"
    book.save(tmp_path / "a.xlsx")
    sheet = members_of(translate("a.xlsx"))["xl/worksheets/sheet1.xml"].decode()
    assert ">&CBhe E&&Q cyna &&&P<" in sheet.replace("&amp;", "&")


def test_an_emoji_may_be_escaped_as_two_halves(translate, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Good day _xD83D__xDE00_"])
    book.save(tmp_path / "a.xlsx")
    assert rows_of(translate("a.xlsx"), "Sheet") == [[enciphered("Good day \N{GRINNING FACE}")]]


def test_a_whole_workbook_keeps_what_formulas_need(translate, cipher):
    with pytest.warns(UserWarning, match="Reviews!C4, Prices!A1, Prices!B1"):
        output = translate("reviews.xlsx")
    assert rows_of(output)[3:5] == [
        [1, enciphered("The water is cold."), "Yes", '=IF(C4="Yes",1,0)'],
        [2, enciphered("The old house is small."), enciphered("Never"), 5],
    ]
    assert rows_of(output, "Prices") == [["Product", "Price"], [enciphered("White bread"), 2]]


def test_a_column_of_a_workbook(translate, answer_with, tmp_path):
    answer_with(lambda text: f"={enciphered(text)}")
    output = translate("reviews.xlsx", columns="TEXT", tgt_lang=["de", "fr"])
    rows, sheet = rows_of(output), openpyxl.load_workbook(output, rich_text=True)["Reviews"]
    assert [row[:4] for row in rows] == rows_of(tmp_path / "reviews.xlsx")
    assert rows[2][4:] == ["text_de", "text_fr"] and rows[5][4:] == [None, None]
    assert (sheet["E4"].value, sheet["E4"].data_type) == ("=" + enciphered(rows[3][1]), "s")
    assert sheet["E4"].font.italic and sheet["F5"].value[1].text == enciphered("old house")
    assert openpyxl.load_workbook(output, read_only=True)["Reviews"].max_column == 6

    assert rows_of(translate("reviews.xlsx", columns="text", replace_source=True))[3][1][0] == "="
    with pytest.raises(ValueError, match=r"has no column 'txet'.*Did you mean 'text'"):
        translate("reviews.xlsx", columns="txet")


@pytest.mark.parametrize("margin", [[], [None]], ids=["at A", "at B"])
@pytest.mark.parametrize("title", [["text"], ["Report", "text"], ["Report"]], ids=str)
def test_a_sheets_header_is_found_as_a_csv_files_is(title, margin, translate, cipher, tmp_path):
    book = openpyxl.Workbook()
    for row in title, [], ["id", "text", "kind"], [1, "far", "text"]:
        book.active.append(margin + row)
    book.save(tmp_path / "a.xlsx")
    rows = rows_of(translate("a.xlsx", columns="text"), "Sheet")
    assert [row[-1] for row in rows] == [None, None, "text_de", "sne"]


def test_a_workbook_that_has_the_new_column(translate, cipher, tmp_path):
    book = openpyxl.Workbook()
    for row in ["text_de", "text", "id"], ["Eins", "One", 1], [None, "Two", 2]:
        book.active.append(row)
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(ValueError, match="already has the column 'text_de'"):
        translate("a.xlsx", columns="text")
    for options, first in ({"update": True}, "Eins"), ({"replace_columns": True}, "Bar"):
        rows = rows_of(translate("a.xlsx", columns="text", **options), "Sheet")
        assert rows[1:] == [[first, "One", 1], ["Gjb", "Two", 2]]


@pytest.mark.filterwarnings("ignore:.*beyond its translations")
def test_an_edit_in_a_workbook_that_was_saved_again(translate, cipher, tmp_path):
    options = {"columns": "text", "memory": tmp_path / "memory", "update": True}
    book = openpyxl.load_workbook(output := translate("reviews.xlsx", **options), rich_text=True)
    book["Reviews"]["E4"] = "Von Hand"
    book.save(output)
    source = openpyxl.load_workbook(tmp_path / "reviews.xlsx", rich_text=True)
    source["Reviews"].insert_rows(4)
    source["Reviews"]["B4"] = "New"
    source.save(tmp_path / "reviews.xlsx")
    assert [row[4] for row in rows_of(translate("reviews.xlsx", **options))[3:5]] == [
        "Arj",
        "Von Hand",
    ]


def test_a_book(translate, cipher):
    with zipfile.ZipFile(output := translate("book.epub", tgt_lang="he")) as book:
        first = book.infolist()[0]
    assert (first.filename, first.compress_type, first.extra) == (
        "mimetype",
        zipfile.ZIP_STORED,
        b"",
    )
    parts = {name: data.decode() for name, data in members_of(output).items()}
    for each in enciphered("The old house"), "Anonymous", ">he<", 'direction="rtl"':
        assert each in parts["book/book.opf"]
    assert enciphered("The first chapter") in parts["book/toc.ncx"]
    assert 'xml:lang="he" lang="he" dir="rtl"' in parts["book/first chapter.xhtml"]


LAUGHS = '<!DOCTYPE a [<!ENTITY b "b"><!ENTITY c "&b;&b;">]><a x="&c;"/>'
LOCK = '<encryption><CipherReference URI="book/first%20chapter.xhtml"/></encryption>'


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"zeros": bytes(30_000_000)}, "unpacks to more than"),
        (dict.fromkeys(map(str, range(50_000)), ""), "more than 50,000 parts"),
        ({"META-INF/encryption.xml": LOCK}, "is encrypted"),
        ({"book/toc.ncx": "<a>\n<b></a>"}, r"Line 2 of book/toc\.ncx in .* not well-formed"),
        ({"book/toc.ncx": "<a>" * 300}, "more than 200 elements"),
        ({"book/toc.ncx": LAUGHS}, "entity 'c' .* refers to another"),
    ],
    ids=range(6),
)
def test_limits(changes, cause, translate, tmp_path):
    archive(tmp_path / "a.epub", BOOK | changes)
    with pytest.raises(ValueError, match=cause):
        translate("a.epub")


def test_files_that_are_not_what_they_say(translate, tmp_path):
    whole = sample("report.docx", tmp_path).read_bytes()
    for name, data, cause in (
        (
            "a.docx",
            b"\xd0\xcf\x11\xe0" + bytes(600),
            "is encrypted, or in the format of Office 2003",
        ),
        ("a.docx", whole[:-200], "is damaged"),
        ("a.docx", whole[:900] + bytes(50) + whole[950:], "is damaged"),
        ("a.docx", b"", "is damaged"),
        ("a.xlsx", whole, "is no workbook"),
        ("a.epub", whole, "has no META-INF"),
        ("a.odt", whole, "Save it as DOCX"),
    ):
        with pytest.raises(ValueError, match=cause):
            translate(name, data)


def test_no_external_entity_is_read(translate, answer_with, tmp_path):
    (secret := tmp_path / "secret").write_text("hidden words")
    asked = answer_with(enciphered)
    text = f'<!DOCTYPE resources [<!ENTITY e SYSTEM "{secret.as_uri()}">]>'
    text += '<resources><string name="a">Say &e; now</string></resources>'
    assert translate("a.xml", text).read_text() == text.replace("Say", "Fnl").replace("now", "abj")
    assert asked == ["Say [1] now"]
