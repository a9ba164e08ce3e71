"""Programs' strings."""

import gettext
import json
import re
import subprocess
from xml.etree import ElementTree

import pytest

from tests.cipher import enciphered

pytestmark = [pytest.mark.version_independent, pytest.mark.usefixtures("plain_note")]
QT_NOTE = "<translatorcomment>Machine translation</translatorcomment>"
FORMS = {1: "книга", 2: "книги", 5: "книг", 21: "книга"}


def in_russian(text):
    """Like a model, it chooses the form by the number that it sees."""
    number = re.search(r"(?<!\[)\b\d+", text)
    if "book" not in text or not number:
        return enciphered(text).replace("obbxf", "книги")
    return f"{number[0]} {FORMS[int(number[0])]}"


def compiled(file):
    subprocess.run(["msgfmt", "-c", "--use-fuzzy", "-o", file.with_suffix(".mo"), file], check=True)
    with file.with_suffix(".mo").open("rb") as stream:
        return gettext.GNUTranslations(stream)


def catalog(entries, language=""):
    header = f'"Language: {language}\\n"\n"Content-Type: text/plain; charset=UTF-8\\n"'
    return f'msgid ""\nmsgstr ""\n{header}\n\n{entries}\n'


BOOKS = '#, c-format\nmsgid "{}"\nmsgid_plural "%d books"\nmsgstr[0] ""\nmsgstr[1] ""\n'


@pytest.mark.parametrize("singular", ["%d book", "One book"])
def test_gettexts_plurals(singular, translate, answer_with):
    answer_with(in_russian)
    found = compiled(translate("a.po", BOOKS.format(singular), tgt_lang="ru"))
    shown = [found.ngettext(singular, "", n) % n for n in (1, 3, 11, 31)]
    assert shown == ["1 книга", "3 книги", "11 книг", "31 книга"]
    assert translate("a.po", tgt_lang="ja").read_text().count("msgstr[") == 1


def test_each_format_gets_the_targets_forms(translate, answer_with):
    answer_with(in_russian)
    forms = {"one": "N книга", "few": "N книги", "many": "N книг"}

    def read(name):
        return re.sub(
            r"%l*[dn]|\{\{count\}\}|\{count\}", "N", translate(name, tgt_lang="ru").read_text()
        )

    android = ElementTree.fromstring(read("strings.xml")).find("plurals")
    catalog = json.loads(read("Localizable.xcstrings"))["strings"]["books"]["localizations"]["ru"]
    for found in (
        {item.get("quantity"): item.text for item in android},
        {key[5:]: text for key, text in json.loads(read("en.json")).items() if "item_" in key},
        dict(re.findall(r" (\w+)\{(.*?)\}", json.loads(read("app_en.arb"))["books"])),
        {k: v["stringUnit"]["value"] for k, v in catalog["variations"]["plural"].items()},
    ):
        assert found.pop("other") and found == forms
    qt = (translate("app.ts").parent / "app.ts").read_text().replace("Moin.", "")
    qt = translate("app.ts", qt, tgt_lang="ru").read_text()
    assert re.findall("<numerusform>%n (.*?)<", qt) == ["книга", "книги", "книг"]

    keys = json.loads(translate("en.json", tgt_lang="ja").read_text())
    assert [key for key in keys if "item" in key] == ["item_other"]
    assert 'quantity="one"' not in translate("strings.xml", tgt_lang="ja").read_text()
    backwards = '{"a_other": "{{count}} books", "a_one": "A book"}'
    assert list(json.loads(translate("a.json", backwards, tgt_lang="ja").read_text())) == [
        "a_other"
    ]


def test_a_count_that_the_model_spells_out_or_moves_goes_as_a_placeholder(translate, answer_with):
    answers = {"[1] has 1 book": "[1] hat ein Buch", "[1] has 5 books": "5 Bücher hat [1]"}
    answer_with(lambda text: answers.get(text, text.replace("has", "hat")))
    entry = 'msgid "%s has %d book"\nmsgid_plural "%s has %d books"\nmsgstr[0] ""\nmsgstr[1] ""'
    output = translate("a.po", f"#, c-format\n{entry}").read_text()
    assert re.findall(r'msgstr\[.\] "(.*)"', output) == ["%s hat %d book", "%s hat %d books"]


def test_existing_translations_stay_and_another_language_is_refused(translate, cipher):
    entries = '#, fuzzy\nmsgid "One"\nmsgstr "Eins"\n\n'
    expected = entries + '# Machine translation\n#, fuzzy\nmsgid "Two"\nmsgstr "Gjb"'
    entries += '#| msgid "Old"\nmsgid "Two"\nmsgstr ""'
    assert translate("a.po", catalog(entries, "de_DE")).read_text() == catalog(expected, "de_DE")
    for name in "a.po", "app.ts", "first.xlf":
        source = translate(name).read_text()
        with pytest.raises(ValueError, match=r"has translations into de.*, and not into fr"):
            translate(name, source, tgt_lang="fr")


def test_a_catalog_keeps_its_charset_while_that_has_the_letters(translate, answer_with):
    text = catalog('msgid "Door"\nmsgstr "Tür"\n\nmsgid "Open"\nmsgstr ""', "de")
    source = text.replace("UTF-8", "ISO-8859-1").encode("latin-1")
    for answer, charset in ("Öffnen", "ISO-8859-1"), ("„Öffnen“", "UTF-8"):
        answer_with(lambda _, answer=answer: answer)
        new = f'# Machine translation\n#, fuzzy\nmsgid "Open"\nmsgstr "{answer}"'
        expected = text.replace('msgid "Open"\nmsgstr ""', new).replace("UTF-8", charset)
        assert translate("a.po", source).read_bytes() == expected.encode(charset)


@pytest.mark.parametrize(
    ("name", "mark", "approved"),
    [
        ("messages.pot", "# Machine translation\n#: shop.c:1\n#, fuzzy\n", "#: shop.c:1\n"),
        ("first.xlf", 'needs-review-translation" state-qualifier="mt-suggestion', "translated"),
        ("second.xliff", '"translated" subState="mt:needs-review"', '"reviewed"'),
        ("Localizable.xcstrings", "needs_review", "translated"),
        ("app.ts", f'{QT_NOTE}\n        <translation type="unfinished"', "<translation"),
    ],
)
def test_an_approval_outlasts_an_update(name, mark, approved, translate, cipher, tmp_path):
    options = {"memory": tmp_path / "memory", "update": True}
    output = translate(name, **options)
    assert mark in output.read_text()
    output.write_text(expected := output.read_text().replace(mark, approved, 1))
    translate(name, (tmp_path / name).read_text() + "\n", **options)
    assert output.read_text() == expected + "\n" and translate.report.edits


@pytest.mark.parametrize(
    ("name", "source", "answer", "expected"),
    [
        ("a.po", '#, c-format\nmsgid "All %s"\nmsgstr ""', "50 % [1]", 'msgstr "50 %% %s"'),
        ("a.po", '#, python-brace-format\nmsgid "All {a}"\nmsgstr ""', "{ [1]", 'msgstr "{{ {a}"'),
        ("a.po", 'msgid "All of it"\nmsgstr ""', '50 % "a" \\', r'msgstr "50 % \"a\" \\"'),
        ("a.po", 'msgid "Save _As"\nmsgstr ""', "Speichern als", 'msgstr "Speichern _als"'),
        ("a.po", 'msgid "E&xit"\nmsgstr ""', "終了", 'msgstr "終了(&X)"'),
        ("a.po", 'msgid "The file_name, R&D"\nmsgstr ""', "Name, F&E", 'msgstr "Name, F&E"'),
        (
            "a.xml",
            "<resources><string>All</string></resources>",
            '@l\'a "b" <',
            r"\@l\'a \"b\" &lt;",
        ),
        ("a.strings", 'a = "All";', 'l\'a "b" \\', r"""a = "l'a \"b\" \\";"""),
        ("a.properties", "a=All {0}", "l'é [1] {", r"a=l''\u00e9 {0} '{'"),
        ("a.properties", "a All é", "= l'é \\", "a \\= l'é \\\\"),
        ("a.arb", '{"a": "The {name}"}', "l'[1] { #", "l\u2019{name} '{' #"),
        ("a.json", '{"a": {"message": "All $B$"}}', "5$ [1]", "5$$ $B$"),
        ("a.json", '{"a": "{n, plural, other{# books}}"}', "5 Bücher #", "other{# Bücher '#'}"),
        ("a.po", '#, java-format\nmsgid "All {0}"\nmsgstr ""', "l'un [1]", "l''un {0}"),
    ],
    ids=range(14),
)
def test_escapes_are_the_formats(name, source, answer, expected, translate, answer_with):
    answer_with(lambda _: answer)
    assert expected in translate(name, source).read_text()


@pytest.mark.parametrize(
    ("name", "source", "expected"),
    [
        ("a.po", '#, boost-format\nmsgid "Open %1% now"\nmsgstr ""', "Bcra %1% abj"),
        ("a.po", '#, ruby-format\nmsgid "Open %<name>s now"\nmsgstr ""', "Bcra %<name>s abj"),
        ("a.po", '#, gcc-internal-format\nmsgid "Open %qs now"\nmsgstr ""', "Bcra %qs abj"),
        ("a.po", '#, lisp-format\nmsgid "Open ~A now"\nmsgstr ""', "Bcra ~A abj"),
        ("a.po", 'msgid "  -a, --all=WHEN   show all"\nmsgstr ""', "-a, --all=WHEN   fubj nyy"),
        ("a.properties", "a={0,choice,0#no files|1#one}", "{0,choice,0#ab svyrf|1#bar}"),
        ("a.json", '{"a": {"message": "One", "title": "Two"}, "b": "Two"}', '"title": "Gjb"'),
        ("a.properties", "a=True\nb=One", "a=True\nb=Bar"),
        ("a.properties", "a=Under ${a ? 'b' : ''}{value}", "Haqre ${a ? 'b' : ''}{value}"),
    ],
    ids=range(9),
)
def test_each_dialects_placeholders_stay(name, source, expected, translate, cipher):
    assert expected in translate(name, source).read_text()


def test_a_placeholder_that_is_not_the_count_gets_no_number(translate, answer_with):
    asked = answer_with(enciphered)
    entry = 'msgid "%s has a song"\nmsgid_plural "%s has songs"\nmsgstr[0] ""\nmsgstr[1] ""'
    translate("a.po", f"#, c-format\n{entry}")
    assert sorted(asked) == ["[1] has a song", "[1] has songs"]


@pytest.mark.parametrize(
    ("name", "source", "old", "new"),
    [
        ("a.po", '#, c-format\nmsgid "%s of %s"\nmsgstr ""', "%s bs %s", "%2$s von %1$s"),
        ("a.po", 'msgid "&Open all"\nmsgstr ""', 'msgstr "&Bcra nyy', 'msgstr "Alle ö&ffnen'),
        ("a.xml", "<resources><string>Open</string></resources>", "Bcra", "<b>Auf</b>"),
    ],
    ids=range(3),
)
def test_an_edit_keeps_its_own_placeholders(name, source, old, new, translate, cipher, tmp_path):
    options = {"memory": tmp_path / "memory", "update": True}
    output = translate(name, source, **options)
    output.write_text(output.read_text().replace(old, new))
    assert new in translate(name, source + "\n", **options).read_text()


def test_keys_comments_and_what_is_not_translatable_stay(translate, answer_with):
    asked = answer_with(enciphered)
    for name in (
        "strings.xml",
        "first.xlf",
        "second.xliff",
        "extension.json",
        "app.ts",
        "app_en.arb",
    ):
        translate(name)
    for name in "Localizable.strings", "Localizable.xcstrings", "messages.properties", "film.ass":
        translate(name)
    assert not re.search(
        "Brand|stays|Shown|Your name|Old text|true|string|night|m 0", " ".join(asked)
    )


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.po", 'msgid "a"\nmsgstr "b\n', "Line 2 .* is not part of a PO entry"),
        ("a.po", 'msgid "a"\n', "has no msgstr"),
        ("a.xml", "<project/>", "starts with <project>"),
        ("a.json", '{"a": 1,\n}', "Line 2 .* is not JSON"),
        ("a.arb", '{"a": "{n, plural, one{a}"}', "ICU message in which a plural"),
        ("a.strings", '"a" = "b"\n"c" = "d";', "Line 1 .* is no entry"),
        ("a.xcstrings", "{}", "is no string catalog"),
        ("a.ass", "Some words", "is not ASS"),
    ],
    ids=range(8),
)
def test_refusals(name, text, cause, translate):
    with pytest.raises(ValueError, match=cause):
        translate(name, text)


def test_flags_are_hidden_from_androids_build(translate, answer_with):
    answer_with(str)
    folder = translate("strings.xml").parent
    assert [each.name for each in folder.glob("*.jsonl")] == [".out.strings.xml.flags.jsonl"]


def test_substation(translate, answer_with):
    asked = answer_with(enciphered)
    lines = translate("film.ass").read_text().splitlines()
    assert "We walked to the old house, and then we went home." in asked
    assert [line.split(",", 9)[9] for line in lines[-4:-1]] == [
        "{\\an8\\pos(1,2)}"
        + enciphered("We walked to the old")
        + "\\N"
        + enciphered("house, and then"),
        enciphered("we went home."),
        "Guvf vf {\\i1}irel{\\i0} vzcbegnag.",
    ]


def test_override_tags_keep_their_order(translate, answer_with):
    answer_with(lambda text: re.sub(r"\[1\](.*)\[2\]", r"[2]\1[1]", text))
    assert "{\\i1}very{\\i0}" in translate("film.ass").read_text()


def test_the_length_of_a_line(translate, answer_with):
    answer_with(lambda text: text.replace("short", "a good deal longer than it was"))
    cues = "1\n00:00:01,000 --> 00:00:02,000\n{}\n\n2\n00:00:05,000 --> 00:00:06,000\n{}\n"
    source = cues.format('<font color="red">This one is short.</font>', "- It is short.\n- No.")
    assert translate("a.srt", source, max_line_length=30).read_text() == cues.format(
        '<font color="red">This one is a good deal\nlonger than it was.</font>',
        "- It is a good deal\nlonger than it was.\n- No.",
    )
    assert (
        "This is {\\i1}very{\\i0}\\Nimportant."
        in translate("film.ass", max_line_length=15).read_text()
    )
    with pytest.raises(ValueError, match="max_line_length is for subtitles"):
        translate("guide.md", max_line_length=30)


def test_a_message_with_half_of_an_emoji_is_refused_by_its_line(translate):
    with pytest.raises(ValueError, match=r"Line 2 of .* has half of a surrogate pair"):
        translate("a.json", '{\n"a": "Good day \\ud83d"}')
