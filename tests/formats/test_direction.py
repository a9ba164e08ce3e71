"""Office files take their direction from the target language."""

import re

import docx
import openpyxl
import pptx
import pytest
from openpyxl.styles import Alignment

from tests.formats.archives import W, archive, members_of, run, word_document

pytestmark = pytest.mark.version_independent
ARABIC = "افتح Microsoft Word (2019) الآن."
RUNS = [("افتح ", True), ("Microsoft Word (2019)", False), (" الآن.", True)]


def test_words_runs(translate, answer_with, tmp_path):
    answer_with(lambda _: ARABIC)
    look = '<w:b/><w:sz w:val="30"/><w:szCs w:val="22"/><w:rtl w:val="0"/><w:lang w:val="en-US"/>'
    word_document(tmp_path / "a.docx", [run("Open Word now.", look)])
    document = docx.Document(output := translate("a.docx", tgt_lang="ar"))
    for paragraph in document.paragraphs[:2]:
        assert [(each.text, bool(each.font.rtl)) for each in paragraph.runs] == RUNS
    xml = members_of(output)["word/document.xml"].decode()
    assert '<w:b/><w:bCs/><w:sz w:val="30"/><w:szCs w:val="30"/><w:rtl/><w:lang' in xml
    assert "<w:bidiVisual/><w:tblW" in xml and "<w:bidi/><w:docGrid" in xml


def test_word_from_right_to_left(translate, answer_with, tmp_path):
    answer_with(lambda _: "Sag שלום jetzt.")
    word_document(source := tmp_path / "a.docx", [run("Say it now.", "<w:bCs/><w:rtl/>")])
    parts = members_of(source)
    styles = parts["word/styles.xml"].replace(b"<w:pPr>", b"<w:pPr><w:bidi/>", 1)
    archive(source, parts | {"word/styles.xml": styles})
    runs = docx.Document(output := translate("a.docx")).paragraphs[1].runs
    assert [(each.text, each.font.rtl, each.bold) for each in runs] == [
        ("Sag ", None, True), ("שלום", True, True), (" jetzt.", None, True),
    ]  # fmt: skip
    assert b"<w:bidi/>" not in members_of(output)["word/styles.xml"]


def test_an_edit_keeps_its_formatting(translate, answer_with, tmp_path):
    answer_with(lambda _: "אחת Word [1] שתיים [2] שלוש [3] ארבע [4] חמש")
    runs = (
        run("One ") + run("two", "<w:b/>") + run(" three ") + run("four", "<w:i/>") + run(" five")
    )
    document = docx.Document()
    document.element.body.sectPr.addprevious(docx.oxml.parse_xml(f"<w:p {W}>{runs}</w:p>"))
    document.save(tmp_path / "a.docx")
    options = {"memory": tmp_path / "memory", "update": True, "tgt_lang": "he"}
    document = docx.Document(output := translate("a.docx", **options))
    bold, italic = (each for each in document.paragraphs[0].runs if each.bold or each.italic)
    bold.text, italic.text = "עבה", "נטוי"
    bold.element.addprevious(italic.element)
    document.save(output)
    runs = docx.Document(translate("a.docx", **options)).paragraphs[0].runs
    marked = [(r.text, r.font.cs_bold, r.font.rtl) for r in runs if r.bold or r.italic]
    assert translate.report.edits == 1 and marked == [("נטוי", None, True), ("עבה", True, True)]


def test_slides(translate, answer_with):
    answer_with(lambda _: ARABIC)
    [slide] = pptx.Presentation(output := translate("talk.pptx", tgt_lang="ar")).slides
    runs = slide.shapes.title.text_frame.paragraphs[0].runs
    assert [(each.text, bool(each._r.xpath("*[@lang='ar-EG']/a:rtl"))) for each in runs] == RUNS
    master = "ppt/slideMasters/slideMaster1.xml"
    assert b'algn="r"' in (xml := members_of(output)[master]) and b'rtl="0"' not in xml

    answer_with(lambda _: "Guten Tag")
    before = members_of(output.with_name("talk.pptx"))[master]
    parts, name = members_of(output), "ppt/slides/slide1.xml"
    readable = re.sub(rb"[\x80-\xff]+", b"word", parts[name])  # for a model without Arabic
    archive(output.with_name("back.pptx"), parts | {name: readable})
    parts = members_of(translate("back.pptx"))
    assert b"<a:rtl" not in parts[name] and b'rtl="1"' not in parts[name] + parts[master]
    assert parts[master].count(b'algn="l"') == before.count(b'algn="l"')


def test_sheets(translate, cipher, tmp_path):
    book = openpyxl.Workbook()
    book.active["A1"], book.active["A2"] = "Text", "One"
    book.active["A2"].alignment = Alignment(readingOrder=1)
    book.save(tmp_path / "a.xlsx")
    sheet = openpyxl.load_workbook(translate("a.xlsx", tgt_lang="ar", columns="Text")).active
    assert not sheet.sheet_view.rightToLeft and sheet["B2"].alignment.readingOrder == 0
    output = translate("a.xlsx", tgt_lang="ar")
    assert openpyxl.load_workbook(output).active.sheet_view.rightToLeft
    back = translate("back.xlsx", output.read_bytes())
    assert not openpyxl.load_workbook(back).active.sheet_view.rightToLeft
