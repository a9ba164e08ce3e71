"""Documents, with a real model's answers and attention."""

import gzip
import re
import subprocess
from itertools import pairwise

import docx
import openpyxl
import pptx
import pytest
from openpyxl.cell.rich_text import CellRichText, TextBlock
from openpyxl.cell.text import InlineFont

from accel_pipelines import translate_file
from tests.formats.archives import members_of
from tests.formats.conftest import NAMES, sample
from tests.formats.consumers import consumed
from tests.formats.test_sphinx import catalog, strings
from tests.formats.test_subtitles import texts_of, timed

pytestmark = [pytest.mark.version_independent, pytest.mark.filterwarnings("ignore:3 cells of")]


@pytest.mark.parametrize("name", NAMES)
def test_the_real_models_output_has_the_inputs_structure(name, translate):
    output = translate(name, num_beams=1)
    (structure, texts), before = consumed(output), consumed(output.with_name(name))
    assert structure == before[0]
    assert re.search(r"\b(?:Sie|ist|Guter?)\b", " ".join(texts))
    assert not {"last_resort", "lost_tags"} & translate.report.flags.keys()


def test_several_targets_the_glossary_and_gzip(t5_small, tmp_path):
    (source := tmp_path / "a.html.gz").write_bytes(
        gzip.compress(b"<p>The <b>old Nimbus</b> is red.")
    )
    translate_file(
        t5_small, source, tmp_path / "{lang}.html", tgt_lang=["de", "fr"], glossary={"Nimbus": None}
    )
    assert (tmp_path / "de.html").read_text() == "<p>Die <b>alte Nimbus</b> ist rot."
    assert (tmp_path / "fr.html").read_text() == "<p>L'<b>ancien Nimbus</b> est rouge."


def test_word(translate):
    output = translate("report.docx")
    document, xml = docx.Document(output), members_of(output)["word/document.xml"].decode()
    runs = document.paragraphs[1].runs
    assert "".join(run.text for run in runs) == "Die Tür des alten Hauses ist offen."
    assert [run.text for run in runs if run.bold] == ["alten Hauses"]
    assert document.paragraphs[3].hyperlinks[0].text == "Das erste Kapitel"
    assert document.tables[0].cell(0, 0).text == "Der Preis ist niedrig."
    assert document.sections[0].header.paragraphs[0].text == "Die Seite beginnt hier."
    assert "Das Wasser ist kalt." in xml and "Ein rote" in xml and "deleted words" in xml
    assert xml.index("bookmarkStart") < xml.index("bookmarkEnd")
    assert 'w:val="de-DE"' in members_of(output)["word/styles.xml"].decode()
    link = xml[xml.index("HYPERLINK") :].split('"separate"')[1].split('"end"')[0]
    assert "Website" in link and "Informationen" not in link


def test_slides(translate):
    [slide] = pptx.Presentation(output := translate("talk.pptx")).slides
    runs = slide.placeholders[1].text_frame.paragraphs[0].runs
    assert [run.text for run in runs if run.font.bold] == ["alten Hauses"]
    assert slide.notes_slide.notes_text_frame.text == "Bitte sprechen Sie langsam."
    assert slide.shapes[2].table.cell(0, 0).text == "Der Preis ist niedrig."
    assert b"Click to edit" in members_of(output)["ppt/slideMasters/slideMaster1.xml"]


def test_spaces_and_full_stops_take_no_emphasis(translate, tmp_path):
    """LibreOffice gives each run all of its properties, and a bold one may have fewer."""
    plain, bold = InlineFont(rFont="Calibri", color="FF000000", b=False), InlineFont(b=True)
    parts = (plain, "The "), (bold, "old house"), (plain, " is small.")
    book = openpyxl.Workbook()
    book.active["A1"] = CellRichText(*(TextBlock(*each) for each in parts))
    book.active["A2"] = CellRichText("The house ", TextBlock(bold, "is small."))
    book.save(tmp_path / "a.xlsx")
    sheet = openpyxl.load_workbook(translate("a.xlsx"), rich_text=True).active
    runs = [run for [row] in sheet.values for run in row if isinstance(run, TextBlock)]
    assert [run.text for run in runs if run.font.b] == ["alte Haus", "ist klein."]


@pytest.mark.full
@pytest.mark.filterwarnings("ignore:.*stay as they are")
@pytest.mark.parametrize("name", ["report.docx", "talk.pptx", "reviews.xlsx"])
def test_libreoffice_saves_the_input_and_prints_the_output(name, t5_small, tmp_path):
    def convert(file, kind):
        command = [
            "soffice",
            f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}",
            "--headless",
        ]
        subprocess.run(
            [*command, "--convert-to", kind, "--outdir", tmp_path / kind, file], check=True
        )
        return tmp_path / kind / f"{file.stem}.{kind}"

    source = convert(sample(name, tmp_path), name[-4:])
    translate_file(t5_small, source, output := tmp_path / f"de.{name}")
    assert consumed(output)[0] == consumed(source)[0]
    text = subprocess.check_output(["pdftotext", convert(output, "pdf"), "-"], text=True)
    assert "alte" in text and "old" not in text


def test_a_sphinx_catalog(translate):
    source = "Read :ref:`the user guide <guide>` before you run this command::"
    [found] = strings(translate("a.pot", catalog(source)))
    assert found.endswith("::") and ":ref:`die Benutzerführung <guide>`" in found


def test_scrolling_captions_with_the_real_model(translate, t5_small):
    lines = ["We walked to the river", "and then we went home.", "It was late."]
    output = translate("a.vtt", "WEBVTT\n\n" + timed(lines[0], *map("\n".join, pairwise(lines))))
    [one], [again, two], [once_more, three] = texts_of(output.read_text())
    plain = t5_small([" ".join(lines[:2]), lines[2]])
    assert [f"{one} {two}", three] == [each["translation_text"] for each in plain]
    assert (again, once_more) == (one, two)
