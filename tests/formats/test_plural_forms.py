"""ICU messages in every format, forms between bars, and singulars that lack their number."""

import json
import random
from pathlib import Path

import pytest

from accel_pipelines.formats.base.inline import markup_of
from accel_pipelines.formats.software.messages.bars import forms_between_bars
from accel_pipelines.formats.software.messages.counts import count_in, with_count
from accel_pipelines.formats.software.messages.string_syntax import C_FORMAT
from tests.formats.test_parsed_strings import messages, shown, targets_in, xliff

pytestmark = [pytest.mark.version_independent, pytest.mark.usefixtures("plain_note")]
FILES = {
    "a.po": 'msgid "@"\nmsgstr ""\n',
    "a.xml": '<resources><string name="a">@</string></resources>',
    "a.strings": '"a" = "@";\n',
    "a.ts": "<TS><context><name>A</name><message><source>@</source></message></context></TS>",
    "a.xcstrings": '{"sourceLanguage": "en", "strings": {"@": {}}}',
}
ICU = "A {n, plural, one{a book} other{# books}}"
IN_RUSSIAN = "A {n, plural, one{# tom_vI} few{# toms_vII} many{# toms_vV} other{# toms}}"


def content(file):
    return file.read_text().replace('"\n"', "")


@pytest.mark.parametrize("name", FILES)
def test_icu_gets_the_targets_cases_and_keeps_an_edit(name, translate, answer_with, tmp_path):
    answer_with(shown)
    options = {"memory": tmp_path / "memory", "update": True, "tgt_lang": "ru"}
    output = translate(name, source := FILES[name].replace("@", ICU), **options)
    assert IN_RUSSIAN in content(output)
    output.write_text(content(output).replace("toms_vII", "own"))
    assert IN_RUSSIAN.replace("toms_vII", "own") in content(
        translate(name, source + "\n", **options)
    )
    assert translate.report.edits == 1


def test_a_persons_other_cases_stay(translate, cipher):
    own = FILES["a.po"].replace("@", ICU).replace('""', '"{n, plural, other{own}}"')
    assert translate("a.po", own, tgt_lang="ru").read_text().endswith(own)


def test_icu_among_androids_markup_and_escapes(translate, answer_with):
    answer_with(lambda text: shown(text).replace("Of", "l'a 9%"))
    count = '<x:g xmlns:x="x">{n}</x:g>'
    source = rf"Of %1$s \'{{b}}\' {{n, plural, other{{{count} books}}}}"
    expected = rf"l\'a 9%% %1$s \'{{b}}\' {{n, plural, other{{{count} toms_vV}}}}"
    output = translate("a.xml", FILES["a.xml"].replace("@", source), tgt_lang="ja")
    assert output.read_text() == FILES["a.xml"].replace("@", expected)


@pytest.mark.parametrize(
    ("singular", "plural", "expected"),
    [
        ("One file", "%d files", "%d file"),
        ("%s has a new reply", "%s has %d new replies", "%s has %d new reply"),
        ("Delete this file?", "Delete these %d files?", "Delete %d file?"),
        ("File deleted", "%d files deleted", "%d file deleted"),
        ("A person", "%(n)s people", "%(n)s person"),
        ("<b>One</b> copy", "<b>%d</b> copies", "<b>%d</b> copy"),
        ("Eine Datei", "%d Dateien", "%d Datei"),
        ("Last week", "%d weeks ago", None),
        ("%s has one file", "%d files belong to %s", None),
    ],
)
def test_a_singular_takes_the_number(singular, plural, expected):
    count = count_in(C_FORMAT.placeholder, singular, plural, is_output=False)
    found = count.around and with_count([singular], count.around, count.placeholder)
    assert found == (expected and [expected])


def test_french_has_the_singulars_words_and_german_no_number(translate, answer_with):
    answer_with(shown)
    source = {"a_one": "One book", "a_other": "{{count}} books"}
    assert messages(translate, source, tgt_lang="fr")["a_one"] == "{{count}} tom_vI"
    assert messages(translate, source)["a_one"] == "One tom"
    catalog = 'msgid "One book"\nmsgid_plural "%d books"\nmsgstr[0] ""\nmsgstr[1] ""\n'
    assert 'msgstr[0] "%d tom_vI"' in translate("a.pot", catalog, tgt_lang="fr").read_text()
    items = '<item quantity="one"><b>A</b> book</item><item quantity="other">%d books</item>'
    answer_with(str)
    output = translate("a.xml", f"<resources><plurals>{items}</plurals></resources>", tgt_lang="fr")
    assert '"one"><b>%d</b> book<' in output.read_text()


RUSSIAN = ":count tom_vI|:count toms_vII|:count toms_vV"
BARS = {
    "One book|:count books": (RUSSIAN, ":count toms_vV"),
    "{1} A book|[2,*] :count books": (f"{RUSSIAN}|{{1}} A tom", "{1} A tom|[2,*] :count toms"),
    "book|books": ("tom|toms|toms", "toms"),
    "a book | {n} books": ("a tom | {n} toms",) * 2,
    "My book | :name": ("My tom | :name",) * 2,
}


def test_laravel_gets_the_targets_forms_and_vue_keeps_its_own(translate, answer_with):
    answer_with(shown)
    for at, language in enumerate(("ru", "ja")):
        expected = {key: own[at] for key, own in BARS.items()}
        source = {each: each for each in expected}
        assert messages(translate, source, tgt_lang=language) == expected


def test_a_range_stays_first_and_a_name_is_no_number(translate, answer_with):
    asked = answer_with(lambda text: " ".join(reversed(text.split())))
    source = {"a": "{1} :name's book|[2,*] :name's books"}
    *forms, last = messages(translate, source, tgt_lang="ru")["a"].split("|")
    assert forms == ["book :name's", "books :name's", "books :name's"] and last[:4] == "{1} "
    assert len(set(asked)) == 2


def test_symfonys_forms_in_xliff_keep_an_edit(translate, answer_with, tmp_path):
    answer_with(shown)
    options = {"memory": tmp_path / "memory", "update": True, "tgt_lang": "ru"}
    source = xliff("{0} None|one: %count% book|more: %count% books")
    output = translate("a.xlf", source, **options)
    assert targets_in(output) == [expected := RUSSIAN.replace(":count", "%count%") + "|{0} None"]
    output.write_text(output.read_text().replace("toms_vII", "own"))
    output = translate("a.xlf", source + "\n", **options)
    assert targets_in(output) == [expected.replace("toms_vII", "own")]


def test_any_text_with_bars_keeps_its_plural():
    choose = random.Random(2)
    parts = [
        "|",
        "|",
        " ",
        "{0}",
        "[2,*]",
        "]1,Inf[",
        ":count",
        "file",
        "files",
        "One ",
        "(",
        "a: ",
    ]
    for _ in range(600):
        text = "".join(choose.choices(parts, k=choose.randint(1, 9)))
        pieces, _ = forms_between_bars(text, True, choose.choice(["ru", "fr", "ja", "ar"]), "a")
        written = markup_of(pieces, str)
        last = text.rpartition("|")[2]
        assert all(word in written for word in ("files", ":count") if word in last), text


def test_what_cannot_be_told_is_flagged(translate, cipher):
    source = {
        "vue": "one book | {n} books",
        "range": "[1,19] :count books|[20,*] Many",
        "title": "Books | My site",
        "word": "Sent to [team]",
        "prose": "Sent [optional] to [name]",
    }
    output = translate("a.json", json.dumps(source), tgt_lang="ru")
    flags = map(json.loads, Path(f"{output}.flags.jsonl").read_text().splitlines())
    assert {each["column"]: each["reason"] for each in flags} == {
        "vue": "plural_forms",
        "range": "plural_forms",
        "word": "changed_brackets",
    }
    source = {"vue": source["vue"], "a_one": "Last week", "a_other": "{{count}} weeks ago"}
    translate("a.json", json.dumps(source), tgt_lang="fr")
    assert translate.report.flags == {"plural_forms": 1}


@pytest.mark.parametrize(("target", "is_flagged"), [("ru", True), ("pl", True), ("fr", False)])
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.arb", '{"a": "{n, plural, one{@} other{@s}}"}'),
        ("a.po", 'msgid "@"\nmsgid_plural "@s"\nmsgstr[0] ""\nmsgstr[1] ""\n'),
    ],
)
def test_a_lone_noun_without_its_number(name, text, target, is_flagged, translate, cipher):
    translate(name, text.replace("@", "second"), tgt_lang=target)
    assert ("plural_forms" in translate.report.flags) == is_flagged
    translate(name, text.replace("@", "Delete the file"), tgt_lang=target)
    assert "plural_forms" not in translate.report.flags
