"""What a program parses in its strings, their plurals, and the names of their locales."""

import json
import random
import re
from xml.etree import ElementTree

import pytest

from accel_pipelines import translate_file
from accel_pipelines.formats.base.records import ReadOptions
from accel_pipelines.formats.base.xml_tree import read_xml
from accel_pipelines.jobs.planning.output_names import path_for
from accel_pipelines.languages.codes import fitting, standard_tag
from accel_pipelines.translate.protect.message_syntax import with_message_syntax
from accel_pipelines.translate.protect.spans import marked_spans
from accel_pipelines.translate.segment.wrapping import rewrapped
from tests.cipher import enciphered
from tests.fake import into

pytestmark = [pytest.mark.version_independent, pytest.mark.usefixtures("plain_note")]
# The words between these marks are for people, and all else must stay.
PARSED = """
MMMM d, yyyy
EEE, MMM d 'at' h:mm a
dddd [at] LT
Do MMM YYYY
yyyyMMdd
N j, Y
%A, %B %-e
«Enter it as» YYYY-MM-DD «please»
«Add»
«Hmm»
«Mass»
Ctrl+Shift+S
CmdOrCtrl+Page Up
Ctrl+K, Ctrl+Space
<Primary><Shift>Delete
«Press» Alt + F4 «or» Ctrl-C «to quit»
«Shift the control left»
«Images» (*.png *.jpg);;«All Files» (*)
«Build files» (Makefile *.mk);;«Text» (*.txt)
«Text files» (*.txt)|*.txt|«All»|*.*
«Open any» *.csv «file»
default:LTR
calendar:week_start:0
QT_LAYOUT_DIRECTION
«Note: this is text»
«The» :attribute «must be over» :min.
«no apples» | «one apple» | {count} «apples»
{0} «apple» | {0} «apples»
{0} «None»|[1,19] «Some»|[20,*] :count «books»
{1} «One book»|]1,Inf[ %count% «books»
«Hello» %name%
«Showing» $1 «to» $2 «for» <%= name %>
sans-serif-medium
control shift S
«Read» @:app.user-guide «and» @.lower:(app.notes) «or» @:{'app.help'}
«You have» ^[%lld «apple»](inflect: true) «here»
«Hello» [name], [first_name] «or» [USERNAME], «see» [link]«this»[/link]
«Your city [optional], [see below]»
[«Name»]
«photo»;«picture»;«camera»;
""".strip().splitlines()


def unmarked(text, change=str):
    return re.sub("«(.*?)»", lambda found: change(found[1]), text)


def messages(translate, source, name="a.json", **options):
    return json.loads(translate(name, json.dumps(source), **options).read_text())


def xliff(*sources):
    units = (
        f'<trans-unit id="{at}"><source>{each}</source></trans-unit>'
        for at, each in enumerate(sources)
    )
    return f'<xliff version="1.2"><file><body>{"".join(units)}</body></file></xliff>'


def targets_in(file):
    return re.findall("<target[^>]*>(.*?)</target>", file.read_text())


def shown(text):
    """As a model whose word shows the number that it saw."""
    endings = {"1": "_vI", "2": "_vII", "5": "_vV", "10": "_vX"}
    text = re.sub(r"\b(\d+) books?", lambda found: found[0] + endings.get(found[1], ""), text)
    return text.replace("book", "tom")


def test_only_peoples_words_are_translated(translate, cipher):
    found = messages(translate, {each: unmarked(each) for each in PARSED})
    assert found == {each: unmarked(each, enciphered) for each in PARSED}


def test_catalogs_keep_what_programs_parse_too(translate, cipher):
    texts = ["«You have» %#@files@ «in» %2$#@dirs@", "«Hello» %name%, %count% «new»", "h:mm a"]
    found = targets_in(translate("a.xlf", xliff(*map(unmarked, texts))))
    assert found == [unmarked(each, enciphered) for each in texts]
    output = translate(
        "a.po", 'msgid "default:LTR"\nmsgstr ""\n\nmsgid "&Quit\\tCtrl+Q"\nmsgstr ""'
    )
    assert re.findall('msgstr "(.+)"', output.read_text()) == ["default:LTR", "&Dhvg\\tCtrl+Q"]


def test_a_file_shows_that_its_placeholders_are_in_brackets(translate, cipher):
    source = {"a": "Sent to [team] [optional]", "b": "Hello [name]"}
    for name in "a.json", "a.arb":
        assert messages(translate, source, name)["a"] == "Frag gb [team] [bcgvbany]"
    source["b"] = "Hello {name}"
    assert messages(translate, source)["a"] == "Frag gb [grnz] [bcgvbany]"


def test_a_sentence_is_translated_whole_and_keeps_its_lines(translate, answer_with):
    asked = answer_with(enciphered)
    text = "The file could not be saved because\n  the disk that holds it\nis full.\nTry again."
    assert messages(translate, {"a": text}) == {"a": enciphered(text)}
    assert "The file could not be saved because the disk that holds it is full." in asked
    assert rewrapped("a b\nc d", 'x <a href="y z">w</a>') == 'x\n<a href="y z">w</a>'
    assert rewrapped("Drop it\nin here", "ここに置いて。") == "ここに\n置いて。"


def test_spans_and_line_breaks_fit_any_text():
    choose = random.Random(1)
    parts = [*" |;:*()[]{}%#@+\n", "Ctrl+", "*.a", "<x1/>", "name", "yyyy", "{0}", ";;", " "]
    for _ in range(1500):
        text = "".join(choose.choices(parts, k=choose.randint(1, 12)))
        spans, place = with_message_syntax(marked_spans(text), text), 0
        for span in spans:
            assert place <= span.start < span.end and span.output == text[span.start : span.end]
            place = span.end
        lines = ["a" * choose.randint(1, 9) for _ in range(choose.randint(1, 5))]
        words = ["b" * choose.randint(1, 9) for _ in range(choose.randint(1, 7))]
        found = rewrapped("\n".join(lines), " ".join(words))
        assert found.split() == words and found.count("\n") == min(len(lines), len(words)) - 1


@pytest.mark.parametrize(
    ("source", "answer", "expected"),
    [
        ("Photo of {name}", "Photo d'[1]", "Photo d\u2019{name}"),
        ("Photo of {{name}}", "Photo d'[1]", "Photo d'{{name}}"),
        ("Photo of <b>Ann</b>", "Photo d'[1]Ann[2]", "Photo d\u2019<b>Ann</b>"),
        ('Open "{name}" now', "Ouvrir '[1]' ici", "Ouvrir \u2018{name}\u2019 ici"),
        ("Open '{name}' now", "Ouvrir '[1]' ici", "Ouvrir '{name}' ici"),
        ("Read @:app.help first", "Lies [1], bitte", "Lies @:{'app.help'}, bitte"),
        ("It''s {name}''s turn", "C'est [1]'s tour", "C''est {name}''s tour"),
    ],
    ids=range(7),
)
def test_the_models_signs_do_not_become_syntax(source, answer, expected, translate, answer_with):
    answer_with(lambda _: answer)
    assert messages(translate, {"a": source}) == {"a": expected}


def test_icu_in_properties(translate, answer_with):
    answer_with(lambda text: shown(text).replace("Of ", "d'"))
    source = "a={0, plural, one{# book} other{# books}}\nb={1, select, x{Of {0}} other{Of all}}\n"
    assert translate("a.properties", source, tgt_lang="cs").read_text() == (
        "a={0, plural, one{# tom_vI} few{# toms_vII} many{# toms} other{# toms_vV}}\n"
        "b={1, select, x{d\\u2019{0}} other{d'all}}\n"
    )


def test_no_xml_holds_a_control_character(translate, cipher):
    source = r"<resources><string><![CDATA[One\u000Btwo\u0001]]></string></resources>"
    output = translate("a.xml", source)
    assert ElementTree.parse(output).find("string").text == r"Bar\u000Bgjb\u0001"
    draft, _ = read_xml(b"<a/>", "a", ReadOptions((), [None], "utf-8", None, None, False, False))
    draft.replace(0, 4, "<a><![CDATA[\v]]></a>")
    assert ElementTree.fromstring(draft.write()).text == "\ufffd"


def test_zero_has_more_numbers_in_latvian(translate, answer_with):
    answer_with(shown)
    source = {
        "a_zero": "No books",
        "a_other": "{{count}} books",
        "b": "{n, plural, zero{No books} other{# books}}",
    }
    found = messages(translate, source, tgt_lang="lv")
    assert found["a_zero"] == "{{count}} toms_vX"
    assert found["b"].startswith("{n, plural, =0{No toms} zero{# toms_vX} one{")
    assert messages(translate, source, tgt_lang="ar")["a_zero"] == "No toms"
    items = '<item quantity="zero">No books</item><item quantity="other">%d books</item>'
    output = translate("a.xml", f"<resources><plurals>{items}</plurals></resources>", tgt_lang="lv")
    assert ElementTree.parse(output).find("*/*[@quantity='zero']").text == "%d toms_vX"


def test_french_takes_the_singular_where_no_form_shows_the_number(translate, cipher):
    source = {"a": "{n, plural, one {this file} other {these files}}"}
    source |= {"b_one": "this file", "b_other": "these files"}
    found = messages(translate, source, tgt_lang="fr")
    assert "one {guvf svyr}" in found["a"] and found["b_one"] == "guvf svyr"
    catalog = 'msgid "this file"\nmsgid_plural "these files"\nmsgstr[0] ""\nmsgstr[1] ""\n'
    written = translate("a.pot", catalog, tgt_lang="fr").read_text()
    assert 'msgstr[0] "guvf svyr"\nmsgstr[1] "gurfr svyrf"' in written


def test_a_template_in_markdown(translate, cipher):
    assert translate("a.md", "Hello, <%= name %>!").read_text() == "Uryyb, <%= name %>!"


def test_ordinals(translate, answer_with):
    endings = {"one": "st", "two": "nd", "few": "rd", "other": "th"}
    cases = " ".join(f"{name}{{#{ending}}}" for name, ending in endings.items())
    source = {f"a_ordinal_{name}": f"{{{{count}}}}{own} try" for name, own in endings.items()}
    source["b"] = f"{{n, selectordinal, {cases}}}"
    answer_with({"20th": "20.", "20th try": "20. Versuch"}.__getitem__)
    assert messages(translate, source) == {
        "a_ordinal_other": "{{count}}. Versuch",
        "b": "{n, selectordinal, other{#.}}",
    }
    answer_with({"1st": "1er", "20th": "20e", "1st try": "Un essai", "20th try": "20e essai"}.get)
    assert messages(translate, source, tgt_lang="fr") == {
        "a_ordinal_one": "Un essai",
        "a_ordinal_other": "{{count}}e essai",
        "b": "{n, selectordinal, one{#er} other{#e}}",
    }


def test_i18nexts_older_keys(translate, answer_with):
    answer_with(shown)
    source = {"a": "{{count}} book", "a_plural": "{{count}} books"}
    for language, expected in {
        "ru": {"a_0": "tom_vI", "a_1": "toms_vII", "a_2": "toms_vV"},
        "lv": {"a_0": "tom_vI", "a_1": "toms_vV", "a_2": "toms"},
        "ja": {"a_0": "toms_vV"},
        "de": {"a_plural": "toms"},
    }.items():
        found = messages(translate, source, tgt_lang=language)
        assert found == {
            key: f"{{{{count}}}} {own}" for key, own in {"a": "tom", **expected}.items()
        }
    assert "a_plural" in messages(translate, {"a": "Book", "a_plural": "Books"}, tgt_lang="ru")


COUNT = '<x id="INTERPOLATION" equiv-text="{{n}}"/>'
ANGULAR = f"{{VAR_PLURAL, plural, =0 {{no books}} one {{{COUNT} book}} other {{{COUNT} books}} }}"
IN_RUSSIAN = (
    "{VAR_PLURAL, plural, =0 {no toms} one {N tom_vI} few {N toms_vII} many {N toms_vV} "
    "other {N toms} }"
).replace("{N ", f"{{{COUNT} ")


def test_icu_in_xliff(translate, answer_with):
    answer_with(shown)
    symfony = "{n, plural, other {<g id='1'># books</g> &amp; more}}"
    assert targets_in(translate("a.xlf", xliff(ANGULAR), tgt_lang="ru")) == [IN_RUSSIAN]
    assert targets_in(translate("a.xlf", xliff(symfony), tgt_lang="ja")) == [
        symfony.replace("books", "toms_vV")
    ]


@pytest.mark.parametrize(
    ("name", "source", "old", "new"),
    [
        ("a.xlf", xliff(ANGULAR), "toms_vII", "own"),
        ("a.xlf", xliff(ANGULAR), " few {", " =2 {a pair} few {"),
        ("a.json", '{"a": "{n, selectordinal, other{#th book}}"}', "#th tom", "#-own"),
        ("a.json", '{"a": "{{count}} book", "a_plural": "{{count}} books"}', "toms_vV", "own"),
        ("a.properties", "a={n, plural, other{# books}}", "toms_vII", "own"),
    ],
    ids=range(5),
)
def test_an_edit_of_a_form_outlasts_updates(
    name, source, old, new, translate, answer_with, tmp_path
):
    answer_with(shown)
    options = {"memory": tmp_path / "memory", "update": True, "tgt_lang": "ru"}
    output = translate(name, source, **options)
    assert old in output.read_text()
    output.write_text(expected := output.read_text().replace(old, new, 1))
    for end in "\n", "\n\n":
        assert translate(name, source + end, **options).read_text().strip() == expected


@pytest.mark.parametrize(
    ("pattern", "names"),
    [
        ("res/values-{lang}/strings.xml", "de pt-rBR zh-rTW b+zh+Hant b+sr+Latn b+es+419 iw"),
        ("{lang}/LC_MESSAGES/a.po", "de pt_BR zh_TW zh_TW sr@latin es_419 he"),
        ("app_{lang}.arb", "de pt_BR zh_TW zh_Hant sr_Latn es_419 he"),
        ("a_{lang}.properties", "de pt_BR zh_TW zh_TW sr_Latn es_419 he"),
        ("{lang}.lproj/a.strings", "de pt-BR zh-Hant zh-Hant sr-Latn es-419 he"),
        ("a.{lang}.json", "de pt-BR zh-TW zh-Hant sr-Latn es-419 he"),
    ],
    ids=range(6),
)
def test_each_platforms_spelling(pattern, names):
    codes = ["de", "pt-BR", "zh-TW", "zh-Hant", "sr-Latn", "es-419", "he"]
    expected = [pattern.replace("{lang}", name) for name in names.split()]
    assert [path_for(pattern, code, None).as_posix() for code in codes] == expected


def test_an_output_keeps_the_name_that_it_has(tmp_path):
    pattern = f"{tmp_path}/values-{{lang}}"
    for code in "he", "pt-BR":
        (tmp_path / f"values-{code}").mkdir()
    assert path_for(pattern, "he", None).name == "values-he"
    with pytest.warns(UserWarning, match="Move it to .*values-pt-rBR"):
        assert path_for(pattern, "pt-BR", None).name == "values-pt-BR"
    assert path_for("{lang}/a.po", "zh_Hans", None).parent.name == "zh_Hans"


def test_platforms_codes_are_read():
    codes = (
        "zh-rTW",
        "pt-rBR",
        "b+sr+Latn",
        "sr@latin",
        "sr_RS.UTF-8@latin",
        "uz@cyrillic",
        "ca@valencia",
    )
    tags = ["zh-Hant-TW", "pt-BR", "sr-Latn", "sr-Latn", "sr-Latn-RS", "uz-Cyrl", "ca"]
    assert list(map(standard_tag, codes)) == tags
    assert fitting("zh-rTW", ["zho_Hans", "zho_Hant"]) == ["zho_Hant"]


def test_a_file_names_its_locale_as_its_platform_does(translate, cipher, tmp_path):
    output = translate("a.po", 'msgid "One"\nmsgstr ""', tgt_lang="sr-Latn")
    assert "Language: sr@latin\\n" in output.read_text()
    (source := tmp_path / "app_en.arb").write_text('{"@@locale": "en", "a": "One"}')
    for name, code, locale in ("{lang}", "zh-TW", "zh_TW"), ("pt", "pt-BR", "pt"):
        translate_file(into(code), source, tmp_path / f"my_app_{name}.arb", tgt_lang=code)
        assert json.loads((tmp_path / f"my_app_{locale}.arb").read_text())["@@locale"] == locale
    (folder := tmp_path / "in").mkdir()
    source.rename(folder / source.name)
    translate_file(cipher, folder, tmp_path / "out", tgt_lang="de")
    assert (tmp_path / "out/app_de.arb").read_text() == '{"@@locale": "de", "a": "Bar"}'


def test_an_arb_is_not_named_after_another_language(fake, answer_with, tmp_path):
    asked = answer_with(enciphered)
    (source := tmp_path / "app_en.arb").write_text('{"a": "One"}')
    for name, code, better in ("fr", "de", "de"), ("pt_PT", "pt-BR", "pt_BR"):
        with pytest.raises(ValueError, match=f"takes .* for {name},.* output app_{better}.arb"):
            translate_file(into(code), source, tmp_path / f"app_{name}.arb", tgt_lang=code)
    assert not asked and [*tmp_path.iterdir()] == [source]
    (output := tmp_path / "app_fr.arb").write_text('{"@@locale": "de"}')
    with pytest.warns(UserWarning, match="Rename it to app_de.arb"):
        translate_file(fake, source, output, update=True, progress=False)
    assert json.loads(output.read_text()) == {"@@locale": "de", "a": "Bar"}


def test_a_languages_folder_gets_only_its_strings(tmp_path):
    (values := tmp_path / "values").mkdir()
    color, text = '<color name="red">#f00</color>', '\n  <string name="a">One</string>'
    others = (
        f'\n  <string name="key" translatable="false">Secret</string>\n  {color}'
        '\n  <string name="alias">@string/a</string>'
        '\n  <string-array name="all"><item>@string/a</item></string-array>'
    )
    (values / "strings.xml").write_text(source := f"<resources>{others}{text}\n</resources>")
    (values / "colors.xml").write_text(f"<resources>{color}</resources>")
    (values / "donottranslate.xml").write_text(f"<resources>{text}</resources>")
    options = {"tgt_lang": "pt-BR", "include": "*.xml"}
    translate_file(into("pt"), values, tmp_path / "values-{lang}", **options)
    assert {each.name: each.read_text() for each in (tmp_path / "values-pt-rBR").iterdir()} == {
        "strings.xml": f"<resources>{text}\n</resources>".replace("One", "Bar")
    }
    (tmp_path / "new").mkdir()
    translate_file(into("pt"), values, tmp_path / "new/values", **options)
    assert (tmp_path / "new/values/strings.xml").read_text() == source.replace("One", "Bar")


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("Ask %name% or %city% now", "Nfx %name% be %city% abj"),
        ("Use %size%MB now", "Hfr %size%ZO abj"),
        ("Set %start%a key%end% here", "Frg %start%n xrl%end% urer"),
        ("Ask %first%%last% or %site.name% now", "Nfx %first%%last% be %site.name% abj"),
        ("Click %shere%s now", "Pyvpx %surer%s abj"),
        ("Done %lld%% of %ldof%ld", "Qbar %lld%% bs %ldbs%ld"),
    ],
)
def test_symfonys_placeholders_may_touch_a_word(source, expected, translate, cipher):
    assert f'msgstr "{expected}"' in translate("a.po", f'msgid "{source}"\nmsgstr ""\n').read_text()
    unit = f'<trans-unit id="a"><source>{source}</source></trans-unit>'
    text = f'<xliff version="1.2"><file source-language="en"><body>{unit}</body></file></xliff>'
    assert f">{expected}</target>" in translate("a.xlf", text).read_text()
