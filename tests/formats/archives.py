"""Small Office files and a book, made by other libraries, with some XML as Word writes it."""

import io
import zipfile

import docx
import openpyxl
import pptx
from docx.oxml import parse_xml
from openpyxl.cell.rich_text import CellRichText, TextBlock
from openpyxl.cell.text import InlineFont
from openpyxl.styles import Font
from openpyxl.worksheet.table import Table
from PIL import Image

W = 'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main"'


def run(text, properties=""):
    return f'<w:r><w:rPr>{properties}</w:rPr><w:t xml:space="preserve">{text}</w:t></w:r>'


def field(instruction, result):
    def mark(kind):
        return f'<w:r><w:fldChar w:fldCharType="{kind}"/></w:r>'

    code = f"<w:r><w:instrText>{instruction}</w:instrText></w:r>"
    return mark("begin") + code + mark("separate") + run(result) + mark("end")


PARAGRAPHS = (
    run("The do")
    + '<w:proofErr w:type="spellStart"/><w:bookmarkStart w:id="1" w:name="here"/>'
    + run("or of the ", '<w:lang w:val="en-GB"/>')
    + run("old", "<w:b/>")
    + run(" ")
    + run("house", "<w:b/>")
    + '<w:bookmarkEnd w:id="1"/>'
    + run(" is open."),
    run("See page ") + field("PAGE", "7") + run(" or ")
    + field('HYPERLINK "https://example.org"', "the website") + run(" for more information."),
    run("Name") + "<w:r><w:tab/></w:r>"
    + f'<w:hyperlink w:anchor="here">{run("The first chapter", "<w:i/>")}</w:hyperlink>'
    + '<w:del w:id="2" w:author="a"><w:r><w:delText>deleted words</w:delText></w:r></w:del>',
    run("Look at the box.")
    + '<w:r><w:pict><v:shape xmlns:v="urn:schemas-microsoft-com:vml" style="width:99pt">'
    + f"<v:textbox><w:txbxContent><w:p>{run('The water is cold.')}</w:p></w:txbxContent>"
    + "</v:textbox></v:shape></w:pict></w:r>",
)  # fmt: skip


def picture():
    Image.new("RGB", (8, 8), "red").save(stream := io.BytesIO(), "png")
    return stream


def word_document(file, paragraphs=PARAGRAPHS):
    document = docx.Document()
    document.add_heading("The annual report")
    for each in paragraphs:
        document.element.body.sectPr.addprevious(parse_xml(f"<w:p {W}>{each}</w:p>"))
    document.add_table(1, 1).cell(0, 0).text = "The price is low."
    document.add_picture(picture())._inline.docPr.set("descr", "A red square")
    document.sections[0].header.paragraphs[0].text = "The page begins here."
    document.save(file)


def presentation(file):
    slides = pptx.Presentation()
    slide = slides.slides.add_slide(slides.slide_layouts[1])
    slide.shapes.title.text = "The annual report"
    paragraph = slide.placeholders[1].text_frame.paragraphs[0]
    for text in "The door of the ", "old house", " is open.":
        own = paragraph.add_run()
        own.text, own.font.bold = text, text == "old house" or None
    slide.shapes.add_table(1, 1, 0, 0, 10**6, 10**6).table.cell(0, 0).text = "The price is low."
    slide.notes_slide.notes_text_frame.text = "Please speak slowly."
    slides.save(file)


def workbook(file):
    book = openpyxl.Workbook()
    sheet = book.active
    sheet.title = "Reviews"
    rich = CellRichText("The ", TextBlock(InlineFont(b=True), "old house"), " is small.")
    for row in [
        ["All reviews of the year"], [], ["id", "text", "good", "points"],
        [1, "The water is cold.", "Yes", '=IF(C4="Yes",1,0)'], [2, rich, "Never", 5], [3, None],
    ]:  # fmt: skip
        sheet.append(row)
    sheet["B4"].font = Font(italic=True)
    other = book.create_sheet("Prices")
    for row in ["Product", "Price"], ["White bread", 2]:
        other.append(row)
    other.add_table(Table(displayName="Prices", ref="A1:B2"))
    book.save(file)


BOOK = {
    "mimetype": "application/epub+zip",
    "META-INF/container.xml": '<container xmlns="urn:oasis:names:tc:opendocument:xmlns:container" '
    'version="1.0"><rootfiles><rootfile full-path="book/book.opf" '
    'media-type="application/oebps-package+xml"/></rootfiles></container>',
    "book/book.opf": '<package xmlns="http://www.idpf.org/2007/opf" version="3.0">'
    '<metadata xmlns:dc="http://purl.org/dc/elements/1.1/"><dc:title>The old house</dc:title>'
    "<dc:creator>Anonymous</dc:creator><dc:language>en</dc:language></metadata><manifest>"
    '<item id="a" href="first%20chapter.xhtml" media-type="application/xhtml+xml"/>'
    '<item id="toc" href="toc.ncx" media-type="application/x-dtbncx+xml"/></manifest>'
    '<spine toc="toc"><itemref idref="a"/></spine></package>',
    "book/toc.ncx": '<ncx xmlns="http://www.daisy.org/z3986/2005/ncx/"><navMap><navPoint id="a">'
    '<navLabel><text>The first chapter</text></navLabel><content src="first%20chapter.xhtml"/>'
    "</navPoint></navMap></ncx>",
    "book/first chapter.xhtml": '<?xml version="1.0" encoding="UTF-8"?>\n'
    '<html xmlns="http://www.w3.org/1999/xhtml" xml:lang="en"><head><title/></head><body>'
    '<p>The door of the <em>old house</em><a id="p2"/> is open.</p></body></html>',
}


def archive(file, members):
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as own:
        for name, data in members.items():
            own.writestr(name, data, zipfile.ZIP_STORED if name == "mimetype" else None)


def members_of(file):
    with zipfile.ZipFile(file) as own:
        return {name: own.read(name) for name in own.namelist()}


MAKERS = {
    "report.docx": word_document,
    "talk.pptx": presentation,
    "reviews.xlsx": workbook,
    "book.epub": lambda file: archive(file, BOOK),
}
