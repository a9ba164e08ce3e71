"""What holds for all documents."""

import codecs
import random
import re

import pytest

from accel_pipelines.formats.base.records import ReadOptions
from accel_pipelines.formats.registry import FORMATS
from accel_pipelines.formats.sniffing import format_in
from tests.cipher import enciphered
from tests.formats.archives import MAKERS, archive, members_of
from tests.formats.conftest import NAMES, sample
from tests.formats.consumers import consumed

pytestmark = [pytest.mark.version_independent, pytest.mark.filterwarnings("ignore:3 cells of")]
TEXT_FILES = [name for name in NAMES if name not in MAKERS]
BILINGUAL = (".pot", ".xlf", ".xliff", ".xcstrings", ".ts")
LANGUAGE = re.compile(
    rb'(?<=[ :]lang=")[\w-]+|(?<=lang: ).*|(?<=@@locale": ").*|(?<=<w:lang w:val=")[\w-]+'
    rb'|(?<=<dc:language>)\w+| value="Small"|(?<=") lang="de"|(?<=\n)(?:en|de)(?=:\n)'
)


def content(file):
    parts = (
        members_of(file) if file.name.removeprefix("out.") in MAKERS else {"": file.read_bytes()}
    )
    return [(name, LANGUAGE.sub(b"", data)) for name, data in parts.items()]


def edit(file, old, new):
    is_archive = file.name.removeprefix("out.") in MAKERS
    parts = members_of(file) if is_archive else {"": file.read_bytes()}
    assert any(old.encode() in data for data in parts.values())
    parts = {name: data.replace(old.encode(), new.encode()) for name, data in parts.items()}
    archive(file, parts) if is_archive else file.write_bytes(parts[""])


@pytest.mark.parametrize("name", NAMES)
def test_a_model_that_returns_its_input_changes_only_the_language(name, translate, answer_with):
    asked = answer_with(str)
    output = translate(name, aligns=True)
    source = output.with_name(name)
    if name.endswith(BILINGUAL):  # Once it is filled, nothing is left to change.
        source.write_bytes(output.read_bytes())
        translate(name, aligns=True)
    assert asked and content(output) == content(source)


@pytest.mark.parametrize("aligns", [False, True])
@pytest.mark.parametrize("name", NAMES)
def test_what_the_model_writes_stays_text(name, aligns, translate, answer_with):
    signs = "=1 <u> &amp; *a* _b_ `c` | ]]> [d](e) \\N \"f\" 'g' 5%z { <g1> #"
    answer_with(lambda text: f"{signs} {text}")
    output = translate(name, aligns=aligns)
    structure, texts = consumed(output)
    assert structure == consumed(output.with_name(name))[0]
    assert "=1 <u> &" in "".join(texts) and "amp; *a* _b_ `c` | ]]> [d](e)" in "".join(texts)


@pytest.mark.parametrize("name", NAMES)
def test_a_model_that_loses_and_shuffles_placeholders_breaks_nothing(name, translate, answer_with):
    def careless(text):
        words = enciphered(text).split()
        random.Random(text).shuffle(words)
        return " ".join(words[len(text) % 2 :] or words)

    answer_with(careless)
    for aligns in False, True:
        output = translate(name, aligns=aligns)
        assert consumed(output)[0] == consumed(output.with_name(name))[0]


@pytest.mark.parametrize(
    "save",
    [
        lambda text: codecs.BOM_UTF8 + text.encode(),
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.encode("utf-16"),
        lambda text: text.rstrip("\n").encode(),
    ],
    ids=["mark", "crlf", "utf-16", "no last line end"],
)
@pytest.mark.parametrize("name", TEXT_FILES)
def test_a_file_saved_in_another_way_gives_the_same(name, save, translate, cipher):
    expected = (output := translate(name)).read_text()
    written = translate(name, save(output.with_name(name).read_text())).read_bytes()
    if name == "film.ass" and written != save(expected):  # Subtitles are always UTF-8.
        assert written == codecs.BOM_UTF8 + expected.encode()
    else:
        assert written == save(expected)


EDITS = {  # a word of the source that is corrected, and one that changes later
    "guide.md": ("manual", "paper"), "page.html": ("market", "shop"),
    "messages.pot": ("dollars", "Welcome"), "first.xlf": ("button", "small"),
    "second.xliff": ("button", "Brand"), "en.json": ("morning", "Monday"),
    "extension.json": ("morning", "Shown"), "app_en.arb": ("books", "empty"),
    "strings.xml": ("beautiful", "door"), "Localizable.strings": ("morning", "said"),
    "Localizable.xcstrings": ("books", "Shown"), "messages.properties": ("beautiful", "open"),
    "app.ts": ("books", "Open"), "film.ass": ("important", "walked"),
    "report.docx": ("house", "price"), "talk.pptx": ("house", "price"),
    "reviews.xlsx": ("house", "water"), "book.epub": ("door", "chapter</"),
    "rails.yml": ("house", "beautiful"), "symfony.yaml": ("morning", "open"),
    "Resources.resx": ("morning", "door"), "lesson.ipynb": ("manual", "paper"),
}  # fmt: skip


@pytest.mark.filterwarnings("error:.*beyond its translations")
@pytest.mark.parametrize("name", NAMES)
def test_an_update_keeps_an_edit_with_its_markup(name, translate, answer_with, tmp_path):
    asked, (corrected, changed) = answer_with(enciphered), EDITS[name]
    options = {"memory": tmp_path / "memory", "update": True}
    output = translate(name, **options)
    edit(output, enciphered(corrected), "by hand")
    edit(tmp_path / name, changed, f"new {changed}")
    asked.clear()
    translate(name, **options)
    assert translate.report.edits >= 1 and len(asked) <= 1
    structure, texts = consumed(output)
    assert "by hand" in "".join(texts) and structure == consumed(tmp_path / name)[0]
    kept = content(output)
    translate(name, **options)
    assert content(output) == kept and not translate.report.edits


def test_a_stopped_document_resumes(translate, answer_with, monkeypatch):
    monkeypatch.setattr("accel_pipelines.jobs.chunks._OWN_CHUNK", 0)  # Each row is saved alone.
    text = "".join(f"Paragraph {n} has *some* words in it.\n\n" for n in range(400))
    answer_with(enciphered)
    expected = translate("a.md", text).read_text()

    def stopping(text):
        if "399" in text:
            raise KeyboardInterrupt
        return enciphered(text)

    answer_with(stopping)
    with pytest.raises(KeyboardInterrupt):
        translate("b.md", text)
    asked = answer_with(enciphered)
    assert translate("b.md", text).read_text() == expected
    assert 400 - len(asked) == translate.report.resumed_rows > 50


@pytest.mark.filterwarnings("ignore:Cell .* is unknown")
@pytest.mark.parametrize("name", NAMES)
def test_damage_is_refused_by_name_or_does_no_harm(name, tmp_path):
    source, rng = sample(name, tmp_path), random.Random(name)
    read = FORMATS[format_in(source, False)].read
    parts = members_of(source) if name in MAKERS else {"": source.read_bytes()}
    parts = {part: data for part, data in parts.items() if len(data) < 20_000}
    for _ in range(25 if name in MAKERS else 250):
        data = parts[part := rng.choice(list(parts))]
        start, other = rng.randrange(len(data)), rng.randrange(len(data))
        data = (
            data[:start] + data[other : other + rng.randrange(9)] + data[start + rng.randrange(9) :]
        )
        archive(source, parts | {part: data}) if part else source.write_bytes(data)
        try:
            with source.open("rb") as stream:
                records = list(
                    read(stream, name, ReadOptions((), ["ru"], "utf-8", None, None, False, True))
                )
        except ValueError as error:
            assert name in str(error)
            continue
        for record in records:
            record.render([re.sub(r"(?<![<\w/])[a-z]+\b", "x", cell.text) for cell in record.units])
