"""A folder of documents, and programs that were written before documents were read."""

import io
import sys

import pytest

from accel_pipelines import translate_file
from tests.formats.conftest import sample

pytestmark = pytest.mark.version_independent


@pytest.fixture
def run(cipher, tmp_path):
    def run(files, **options):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        run.report = translate_file(
            cipher, tmp_path / "in", tmp_path / "out", progress=False, **options
        )
        found = (file for file in (tmp_path / "out").rglob("*") if file.is_file())
        return {file.relative_to(tmp_path / "out").as_posix(): file.read_text() for file in found}

    return run


def test_the_assets_that_documents_need_are_copied(run, tmp_path):
    links = [
        "../my%20images/a.png?v=1",
        "/b.pdf#page=2",
        "../../secret",
        "away",
        "gone",
        "../c.zip",
    ]
    (tmp_path / "in/part").mkdir(parents=True)
    (tmp_path / "in/part/away").symlink_to(tmp_path / "secret")
    needed = {
        "my images/a.png": "a",
        "b.pdf": "b",
        "css/a.css": "a{b:url('../f.woff')}@import 'a.css';",
        "f.woff": "f",
    }
    files = {f"in/{name}": text for name, text in needed.items()} | {
        "in/part/a.md": "".join(f"[1]({link})" for link in links),
        "in/a.html": "<link href=css/a.css><a href=part/a.md>1</a>",
        "in/unused.png": "", "in/c.zip": "", "secret": "",
    }  # fmt: skip
    with pytest.warns(UserWarning, match="links out of the folder: .*away"):
        found = run(files, exclude="*.zip")
    assert found.keys() == {"a.html", "part/a.md", *needed} and needed.items() < found.items()
    assert len(run.report.assets) == 4 and len(run.report.passed_over) == 2


def test_hidden_files_are_no_assets_but_for_images_in_a_hidden_folder(run, tmp_path):
    hidden = [".env", ".git/config", ".a.png", ".gitbook/a.png"]
    (tmp_path / "in").mkdir()
    (tmp_path / "in/b.png").symlink_to(".env")
    page = "".join(f"[1]({name})" for name in [*hidden, "b.png"])
    with pytest.warns(UserWarning, match="Not copied, as it is hidden"):
        found = run({"in/a.md": page} | {f"in/{name}": "1" for name in hidden})
    assert found.keys() == {"a.md", ".gitbook/a.png"}


def test_only_links_within_the_folder_are_read(run, tmp_path):
    (tmp_path / "in").mkdir()
    for name, real in {"b.txt": "../secret", "c.txt": ".env", "d.txt": "a.txt"}.items():
        (tmp_path / "in" / name).symlink_to(real)
    with pytest.warns(UserWarning, match=r"b\.txt \(and 1 more\) is not read"):
        found = run({"in/a.txt": "One", "in/.env": "Two", "secret": "Three"})
    assert found == {"a.txt": "Bar", "d.txt": "Bar"} and len(run.report.passed_over) == 2


@pytest.mark.parametrize(
    "link", ["out/b", "out/b/c.txt", ".out.notes", ".out.notes/b", "out.partial"]
)
def test_no_output_goes_through_a_link_that_leaves(link, run, tmp_path):
    (away := tmp_path / "away").mkdir()
    (tmp_path / link).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / link).symlink_to(away / "new" if link.endswith(".txt") else away)
    with pytest.raises(ValueError, match="link"):
        run({"in/b/c.txt": "One"}, overwrite=True)
    assert not list(away.iterdir())


def test_a_document_or_an_asset_behind_a_link_is_left_out(run, tmp_path):
    (away := tmp_path / "away").mkdir()
    (tmp_path / "site").mkdir()
    (tmp_path / "out").symlink_to("site")
    (tmp_path / "out/b").symlink_to(away)
    with pytest.warns(UserWarning, match=r"c\.md is passed over. A link|Not copied.*c\.png"):
        found = run({"in/a.md": "![](b/c.png)", "in/b/c.png": "1", "in/b/c.md": "One"})
    assert found.keys() == {"a.md"} and not list(away.iterdir())


def test_an_asset_that_was_replaced_stays(run):
    with pytest.warns(UserWarning, match=r"Not copied.*a\.png"):
        found = run({"in/a.md": "![](a.png)", "in/a.png": "English", "out/a.png": "German"})
    assert found["a.png"] == "German"
    assert run({}, overwrite=True)["a.png"] == "English"


def test_an_update_brings_the_assets_up_to_date(run, tmp_path):
    options = {"memory": tmp_path / "memory", "update": True}
    run({"in/a.md": "![](a.png) ![](b.png)", "in/a.png": "1", "in/b.png": "1"}, **options)
    with pytest.warns(UserWarning, match=r"Not copied.*b\.png"):
        found = run({"in/a.png": "2", "in/b.png": "2", "out/b.png": "German"}, **options)
    assert (found["a.png"], found["b.png"]) == ("2", "German")


def test_a_linked_document_is_no_asset(run):
    run({"in/a.md": "[One](b.md)", "in/b.md": "One"})
    assert run({}, include="a.md", overwrite=True)["b.md"] == "Bar"


def test_an_edit_that_replaces_code_holds_for_that_code_alone(run, tmp_path):
    options = {"memory": tmp_path / "memory", "update": True}
    run({"in/a.md": "Run `one` now\n\nRun `two` now"}, **options)
    edited = "Nun `eins`\n\nEha `two` abj"
    assert run({"out/a.md": edited}, **options)["a.md"] == edited
    found = run({"in/a.md": "Run `three` now\n\nRun `two` now"}, **options)
    assert found["a.md"] == "Eha `three` abj\n\nEha `two` abj"
    assert run.report.flags == {"source_changed": 1}


def test_generic_files_are_taken_only_when_asked(run, tmp_path):
    files = {
        "in/a.md": "One", "in/a.json": '{"a": "One"}', "in/rows.json": '[{"a": "One"}]',
        "in/a.xml": "<resources><string>One</string></resources>", "in/pom.xml": "<project/>",
        "in/main.ts": "let a = 1;", "in/gradle.properties": "a=b c",
        "in/node_modules/a/a.md": "One",
    }  # fmt: skip
    (tmp_path / "in").mkdir()
    sample("messages.pot", tmp_path / "in")
    assert run(files).keys() == {"a.md", "messages.po"}
    with pytest.warns(UserWarning, match=r"pom\.xml is passed over"):
        found = run({}, include=["*.json", "*.xml"])
    assert (
        found["a.json"] == '{"a": "Bar"}'
        and "Bar" in found["a.xml"]
        and "a_de" in found["rows.json"]
    )


def test_no_document_stops_a_folders_job(run):
    files = {
        "in/a.csv": "text\nOne\n", "in/bad.docx": "", "in/bad.po": "?", "in/bad.html": "\0",
        "in/bad.ass": "[Events]\nDialogue: no times", "in/own.md": "One", "out/own.md": "Eins",
        "in/b.md": "One", "out/b.md/inner": "",
    }  # fmt: skip
    with pytest.warns(UserWarning, match="is passed over") as warnings:
        found = run(files, columns="text")
    assert len(warnings) == len(run.report.passed_over) == 6
    assert found == {"a.csv": "text,text_de\nOne,Bar\n", "own.md": "Eins", "b.md/inner": ""}


def test_a_readme_does_not_stop_tables_in_several_languages(run):
    with pytest.warns(UserWarning, match=r"README\.md is passed over. It needs \{lang\}"):
        found = run({"in/a.csv": "text\nOne\n", "in/README.md": "One"}, tgt_lang=["de", "fr"])
    assert found == {"a.csv": "text,text_de,text_fr\nOne,Bar,Bar\n"}


def test_a_folder_with_nothing_to_write_is_an_error(run):
    run({"in/a.md": "One"})
    with pytest.raises(FileExistsError, match="overwrite=True"):
        run({})
    with pytest.raises(ValueError, match="is not UTF-8"):
        run({"in/a.md": "\0"}, overwrite=True)


def test_an_update_of_a_folder(run, tmp_path):
    options = {"memory": tmp_path / "memory", "update": True}
    run({"in/a.md": "One\n\nTwo", "in/b.md": "One"}, **options)
    files = {
        "out/a.md": "Bar\n\nZwei",
        "in/a.md": "Two\n\nThree",
        "in/c.md": "One",
        "out/c.md": "Eins",
    }
    with pytest.warns(UserWarning, match=r"c\.md is passed over"):
        assert run(files, **options) == {"a.md": "Zwei\n\nGuerr", "b.md": "Bar", "c.md": "Eins"}


def test_text_may_still_go_to_any_name(cipher, tmp_path, monkeypatch):
    (source := tmp_path / "a.txt").write_text("One\nTwo\n")
    translate_file(cipher, source, tmp_path / "a.html")
    with source.open("rb") as stream, pytest.warns(UserWarning, match="pass format='markdown'"):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(stream))
        translate_file(cipher, "-", tmp_path / "a.md")
    assert (tmp_path / "a.html").read_text() == (tmp_path / "a.md").read_text() == "Bar\nGjb\n"


@pytest.mark.parametrize(
    ("source", "target", "stated"),
    [
        *(("a.csv", f"b.{suffix}", None) for suffix in ("xlsx", "xls", "json", "md", "pdf")),
        ("a.csv", "b.xlsx", "csv"),
        ("a.txt", "b.docx", None),
        ("a.srt", "b.ass", None),
    ],
)
def test_an_outputs_name_promises_no_other_format(source, target, stated, cipher, tmp_path):
    (tmp_path / source).write_text("text\nOne\n")
    with pytest.raises(ValueError, match=f"names {target[2:]}. End its name in {source[1:]}"):
        translate_file(cipher, tmp_path / source, tmp_path / target, format=stated)
    assert [each.name for each in tmp_path.iterdir()] == [source]
