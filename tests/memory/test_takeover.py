"""An update fills a target file that people wrote, and leaves the rest of it alone."""

import json
import random
import re
import subprocess
from pathlib import Path

import pytest

from accel_pipelines import import_memory, list_memory, translate_file
from tests.cipher import enciphered
from tests.formats.conftest import SAMPLES
from tests.memory.test_update import read, replace, write

pytestmark = [pytest.mark.version_independent, pytest.mark.usefixtures("plain_note")]
HEADER = 'msgid ""\nmsgstr ""\n"Language: de\\n"\n"Content-Type: text/plain; charset=UTF-8\\n"\n'
XLIFF = '<xliff version="1.2">\n<file original="f" target-language="de">\n<body>{}\n</body>\n</file>\n</xliff>\n'  # noqa: E501
# A file's frame and separator, a source's entry, a person's, and the model's.
LAYOUTS = {
    "a.properties": ("# Ours\n{}\n", "", "\n{k}={s}", "\n# Kept\n{k} : {t}", "\n{k}={t}"),
    "a.strings": (
        "// Ours\n{}\n", "", '\n"{k}" = "{s}";', '\n{k}="{t}"; // Kept', '\n"{k}" = "{t}";',
    ),
    "a.json": ("{{{}\n}}\n", ",", '\n  "{k}": "{s}"', '\n  "{k}" : "{t}"', '\n  "{k}": "{t}"'),
    "a.arb": ("{{{}\n}}\n", ",", '\n  "{k}": "{s}"', '\n  "{k}" : "{t}"', '\n  "{k}": "{t}"'),
    "a.xml": (
        "<resources>{}\n</resources>\n", "", '\n  <string name="{k}">{s}</string>',
        "\n  <!-- Kept -->\n  <string name='{k}'>\"{t}\"</string>",
        '\n  <string name="{k}">{t}</string>',
    ),
    "a.yaml": ("# Ours\nshop:{}\n", "", "\n  {k}: {s}", "\n  # Kept\n  {k}: '{t}'", "\n  {k}: {t}"),
    "a.resx": (
        '<root>\n  <resheader name="version"/>{}\n</root>\n', "",
        '\n  <data name="{k}"><value>{s}</value></data>',
        '\n  <data name="{k}"><value>{t}</value><comment>Kept</comment></data>',
        '\n  <data name="{k}"><value>{t}</value></data>',
    ),
    "a.po": (
        HEADER[:-1] + "{}\n", "", '\n\nmsgid "{s}"\nmsgstr ""',
        '\n\n# Kept\nmsgid "{s}"\nmsgstr ""\n"{t}"',
        '\n\n# Machine translation\n#, fuzzy\nmsgid "{s}"\nmsgstr "{t}"',
    ),
    "a.xlf": (
        XLIFF, "", '\n<trans-unit id="{k}"><source>{s}</source></trans-unit>',
        '\n<trans-unit id="{k}" approved="yes"><source>{s}</source>'
        '<target>{t}</target></trans-unit>',
        '\n<trans-unit id="{k}"><source>{s}</source><target state="needs-review-translation" '
        'state-qualifier="mt-suggestion">{t}</target></trans-unit>',
    ),
    "a.ts": (
        '<TS language="de">\n<context><name>c</name>{}\n</context>\n</TS>\n', "",
        '\n<message><source>{s}</source><translation type="unfinished"/></message>',
        "\n<message><source>{s}</source><translation>{t}</translation></message>",
        "\n<message><source>{s}</source><translatorcomment>Machine translation</translatorcomment>"
        '<translation type="unfinished">{t}</translation></message>',
    ),
}  # fmt: skip
KEYS = "red blue green white black brown".split()  # noqa: SIM905


def text_of(name, keys, mine=None):
    """The source, or a target in which a person has translated `mine`, and the model the rest."""
    frame, separator, source, persons, models = LAYOUTS[name]

    def entry(key):
        if mine is None:
            return source.format(k=key, s=f"So {key}")
        own = (persons, f"Mein {key}") if key in mine else (models, enciphered(f"So {key}"))
        return own[0].format(k=key, s=f"So {key}", t=own[1])

    return frame.format(separator.join(map(entry, keys)))


@pytest.fixture(params=[None, "tm"])
def fill(run, request):
    def fill(name, source, target=None, **options):
        Path(name).write_text(source, "utf-8")
        if target is not None:
            Path(f"de.{name}").write_text(target, "utf-8")
        fill.report = run(name, f"de.{name}", memory=request.param, **options)
        return Path(f"de.{name}").read_text("utf-8")

    return fill


@pytest.mark.parametrize("name", LAYOUTS)
@pytest.mark.parametrize("seed", range(3))
def test_missing_keys_come_in_the_sources_order(fill, run, name, seed):
    mine = random.Random(f"{name}{seed}").sample(KEYS, 3)
    there = [key for key in KEYS if key in mine]
    keys = [key for key in KEYS if key != there[-1]] if seed == 2 else KEYS
    found = fill(name, text_of(name, keys), text_of(name, there, mine))
    assert sorted(run.asked) == sorted(f"So {key}" for key in KEYS if key not in mine)
    assert not fill.report.backups
    if seed == 2:
        [[stale]] = fill.report.stale_keys.values()
        assert stale.endswith(there[-1]) and stale in str(fill.report)
        words = (re.findall(r"\w+", text) for text in (found, text_of(name, KEYS, mine)))
        assert sorted(next(words)) == sorted(next(words))
    else:
        assert found == text_of(name, KEYS, mine) and not fill.report.stale_keys
    assert fill(name, text_of(name, keys)) == found and not run.asked


@pytest.mark.parametrize("name", LAYOUTS)
@pytest.mark.parametrize("seed", range(3))
def test_over_several_days_with_a_memory(run, name, seed):
    """The model's entries come and go with their sources, and people's stay."""
    rng, target, mine = random.Random(seed), Path(f"de.{name}"), ["green"]
    target.write_text(text_of(name, mine, mine))
    for _ in range(5):
        keys = [key for key in KEYS if key == "green" or rng.random() < 0.6]
        Path(name).write_text(text_of(name, keys))
        assert not run(name, target).backups
        assert target.read_text() == text_of(name, keys, mine)


@pytest.mark.parametrize(
    "name",
    sorted(x.name for x in SAMPLES.iterdir() if x.suffix not in (".md", ".html", ".ass", ".ipynb")),
)
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_whole_target_keeps_its_bytes(run, fake, name, newline):
    target = Path(f"de.{name}".replace("_en.arb", ".arb"))
    run(SAMPLES / name, target, memory=None, update=False)
    target.write_bytes(before := target.read_text().replace("\n", newline).encode("utf-16"))
    for memory in None, "tm", "tm":
        report = run(SAMPLES / name, target, memory=memory)
        assert target.read_bytes() == before and not (run.asked or report.stale_keys)


@pytest.mark.parametrize("name", ["a.po", "a.xlf", "a.ts"])
@pytest.mark.parametrize("memory", [None, "tm"])
def test_in_place(run, fake, name, memory):
    frame, _, empty, persons, _ = LAYOUTS[name]
    entries = persons.format(k="red", s="So red", t="Mein red")
    entries += empty.format(k="blue", s="So blue")
    Path(name).write_text(frame.format(entries))
    with pytest.raises(ValueError, match="To fill it in place, pass update=True"):
        translate_file(fake, name, name, overwrite=True)
    for _ in range(2):
        run(name, name, memory=memory)
        assert Path(name).read_text() == text_of(name, KEYS[:2], ["red"])
    if memory:
        import_memory("tm", write("a.csv", ["en,de", "So red,Rot", "So blue,Blau"]))
        run(name, name)
        assert "Blau" in (text := Path(name).read_text()) and "Mein red" in text
        assert not {"fuzzy", "needs-review", "unfinished"} & {*text.replace('"', " ").split()}


def test_a_file_with_one_language_is_never_its_own_output(run):
    with pytest.raises(ValueError, match="never overwritten"):
        run(write("a.json", ['{"a": "One"}']), "a.json")


def test_androids_plurals_lists_and_namespaces(fill):
    source = """<resources xmlns:xliff="urn:x">
    <string name="brand" translatable="false">Nimbus</string>
    <string name="blank">Red</string>
    <plurals name="books">
        <item quantity="one">%d book</item>
        <item quantity="other">%d books</item>
    </plurals>
    <string-array name="days"><item>Monday</item><item>Friday</item></string-array>

    <!-- For all -->
    <string name="hi">Hi <xliff:g>%s</xliff:g></string>
</resources>"""
    target = """<resources>
\t<string name="blank"/>
\t<plurals name="books">
\t\t<item quantity="other">%d Bücher</item>
\t</plurals>
\t<string-array name="days"><item>Montag</item></string-array>
</resources>"""
    with pytest.warns(UserWarning, match="The list days .* had 1 items, and its source has 2"):
        found = fill("a.xml", source, target)
    assert found == """<resources xmlns:xliff="urn:x">
\t<string name="blank">Erq</string>
\t<plurals name="books">
\t\t<item quantity="one">%d obbx</item>
\t\t<item quantity="other">%d Bücher</item>
\t</plurals>
\t<string-array name="days"><item>Montag</item><item>Sevqnl</item></string-array>

\t<!-- For all -->
    <string name="hi">Uv <xliff:g>%s</xliff:g></string>
</resources>"""  # fmt: skip


@pytest.mark.parametrize(
    ("target", "expected", "stale"),
    [
        ("", '{"a": {"b": "Bar", "c": "Gjb"}, "d": "Erq"}', []),
        ("{}", '{"a": {"b": "Bar", "c": "Gjb"}, "d": "Erq"}', []),
        ('{"a": {}, "d": null}', '{"a": {"b": "Bar", "c": "Gjb"}, "d": "Erq"}', []),
        ('{"d": "✓", "a": {"c": "Zwei", "x": "Alt"}}',
         '{"d": "✓", "a": {"b": "Bar", "c": "Zwei", "x": "Alt"}}', ["a.x"]),
        ('{"a": "Eins", "d": ""}', '{"a": "Eins", "d": "Erq"}', ["a"]),
    ],
)  # fmt: skip
def test_nested_messages(fill, target, expected, stale):
    found = fill("a.json", '{"a": {"b": "One", "c": "Two"}, "d": "Red"}', target)
    assert json.loads(found, object_pairs_hook=list) == json.loads(expected, object_pairs_hook=list)
    assert fill.report.stale_keys.get("de.a.json", []) == stale


def test_metadata_is_not_added_but_a_key_that_looks_like_it_is(fill):
    found = fill(
        "a.json", '{"@metadata": {"by": "Ann"}, "@me": "Red", "a": "One"}', '{"a": "Eins"}'
    )
    assert json.loads(found) == {"@me": "Erq", "a": "Eins"}


def test_a_catalogs_own_plural_forms_and_obsolete_entries(fill):
    source = 'msgid "Old"\nmsgstr ""\n\nmsgid "%d file"\nmsgid_plural "%d files"\nmsgstr[0] ""\n'
    header = HEADER + '"Plural-Forms: nplurals=3; plural=n==1 ? 0 : n==2 ? 1 : 2;\\n"\n'
    obsolete = '\n# Kept\n#~ msgid "Old"\n#~ msgstr "Alt"\n\n#~ msgid "Gone"\n#~ msgstr "Weg"\n'
    found = fill("a.po", source, header + obsolete)
    assert found.startswith(header + '\n# Kept\nmsgid "Old"\nmsgstr "Alt"\n')
    assert found.endswith('#~ msgstr "Weg"\n') and found.count("msgstr[") == 3
    subprocess.run(["msgfmt", "--use-fuzzy", "-o", "a.mo", "de.a.po"], check=True)
    assert not fill.report.stale_keys


def test_drafts_are_kept_and_counted(fill):
    target = text_of("a.po", KEYS[:3], KEYS[:2]).replace("# Kept", "#, fuzzy", 1)
    assert fill("a.po", text_of("a.po", KEYS[:3]), target) == target
    assert fill.report.drafts == 1 and "drafts" in str(fill.report)


def test_units_that_were_numbered_anew_keep_their_translations(fill):
    def numbered(text, keys):
        for number, key in enumerate(keys):
            text = text.replace(f'id="{key}"', f'id="{number}"')
        return text

    old, new = KEYS[1:4], KEYS[:4]
    fill("a.xlf", numbered(text_of("a.xlf", old), old), numbered(text_of("a.xlf", old, old), old))
    found = fill("a.xlf", numbered(text_of("a.xlf", new), new))
    assert found == numbered(text_of("a.xlf", new, old), new)
    assert not (fill.report.backups or fill.report.flags or fill.report.stale_keys)


def test_a_unit_that_is_named_after_its_source_is_current(fill):
    target = text_of("a.xlf", ["red"], ["red"]).replace("So red", "Very red")
    target = target.replace('id="red"', 'id="red" resname="So red"')
    assert fill("a.xlf", text_of("a.xlf", ["red"]), target) == target
    assert not (fill.report.backups or fill.report.stale_keys)


def test_a_unit_whose_source_changed_leaves_a_backup(fill):
    source, target = text_of("a.xlf", ["red"]), text_of("a.xlf", ["red"], ["red"])
    with pytest.warns(UserWarning, match="The file as it was"):
        found = fill("a.xlf", source.replace("So red", "Pink"), target)
    assert "Cvax" in found and "approved" not in found
    assert Path(*fill.report.backups).read_text() == target


def test_a_string_catalog(fill):
    def catalog(**strings):
        return json.dumps({"sourceLanguage": "en", "strings": strings}, indent=2)

    mine = {"localizations": {"de": {"stringUnit": {"state": "translated", "value": "Rot"}}}}
    found = json.loads(fill("a.xcstrings", catalog(Blue={}, Red={}), catalog(Red=mine)))["strings"]
    assert found["Red"] == mine and "Oyhr" in str(found["Blue"]) and [*found] == ["Blue", "Red"]


def test_with_a_memory_a_changed_source_is_noticed(run):
    write("out.properties", ["a=Montag", "c=Rot"])
    run(write("in.properties", ["a=Monday", "b=Open", "c=Red"]))
    replace("out.properties", "Rot", "Blau")
    report = run(write("in.properties", lines := ["a=Friday", "b=Shut", "c=Blue"]))
    assert read("out.properties") == ["a=Montag", "b=Fuhg", "c=Blau"]
    assert report.flags == {"source_changed": 2}
    assert run(write("in.properties", [*lines, "#"])).flags == {"source_changed": 1}
    replace("out.properties", "Montag", "Freitag")
    assert not run("in.properties").flags
    run(write("in.txt", ["Friday", "Red", "Monday"]))
    assert read() == ["Freitag", "Erq", "Zbaqnl"]


def test_a_comment_in_an_output_of_ours_is_kept(run):
    run(write("in.properties", ["a=One", "b=Two"]))
    write("out.properties", ["# Mine", "a=Eins", "b=Gjb", "x=Meins"])
    report = run(write("in.properties", ["a=One", "c=Red"]))
    assert read("out.properties") == ["# Mine", "a=Eins", "c=Erq", "x=Meins"]
    assert not report.backups and report.stale_keys == {"out.properties": ["x"]}


@pytest.mark.parametrize(
    ("name", "target", "options", "cause"),
    [
        ("a.json", '{"red": "Rot",}', {}, r"Line 1 of de\.a\.json is not JSON"),
        ("a.po", text_of("a.po", ["red"], ["red"]), {"tgt_lang": "fr"}, "translations into de"),
        ("a.properties", "red=Rot \\", {}, "would be read differently"),
        ("a.arb", '{"@@locale": "fr", "red": "Rouge"}', {}, "translations into fr"),
        ("a.json", '{"red": "Rot"}', {"limit": 1}, "would cut"),
    ],
)
def test_a_target_that_cannot_be_filled_stays(fill, name, target, options, cause):
    with pytest.raises(ValueError, match=cause):
        fill(name, text_of(name, KEYS), target, **options)
    assert Path(f"de.{name}").read_text() == target


def test_a_string_catalog_in_place_for_each_language(run):
    def localized():
        found = json.loads("".join(read("a.xcstrings")))["strings"]
        return [
            own["stringUnit"]["value"]
            for x in found.values()
            for own in x["localizations"].values()
        ]

    mine = {"localizations": {"de": {"stringUnit": {"state": "translated", "value": "Rot"}}}}
    write(
        "a.xcstrings", [json.dumps({"sourceLanguage": "en", "strings": {"Red": mine, "Blue": {}}})]
    )
    for language in "de", "fr":
        run("a.xcstrings", "a.xcstrings", tgt_lang=language)
    replace("a.xcstrings", "Oyhr", "Blau"), replace("a.xcstrings", "Oyhr", "Bleu")
    for language in "de", "fr", "de":
        assert not run("a.xcstrings", "a.xcstrings", tgt_lang=language).flags
        assert localized() == ["Rot", "Erq", "Blau", "Bleu"]
    assert [each["translation"] for each in list_memory("tm")] == ["Blau", "Bleu"]


@pytest.mark.parametrize("name", ["a.po", "a.xlf", "a.ts"])
def test_a_source_that_copies_its_own_texts(fill, name):
    source = text_of(name, KEYS[:2], KEYS[:2]).replace("Mein", "So").replace("# Kept\n", "")
    source = source.replace('"de"', '"en"').replace("Language: de", "Language: en")
    found = fill(name, source, text_of(name, KEYS[:1], KEYS[:1]))
    assert "Mein red" in found and "Fb oyhr" in found and found.count("So blue") == 1


def test_a_draft_that_is_edited_stays_a_draft(run):
    write("a.po", [text_of("a.po", ["red"], ["red"]).replace("# Kept", "#, fuzzy")])
    run("a.po", "a.po")
    replace("a.po", "Mein red", "Rot?")
    assert run("a.po", "a.po").drafts == 1 and not list_memory("tm")


def test_equal_sources_that_were_numbered_anew(fill):
    def units(sources, targets):
        unit = '\n<trans-unit id="{}"><source>{}</source><target>{}</target></trans-unit>'
        return XLIFF.format("".join(map(unit.format, "12345", sources, targets)))

    old, mine = ["Open", "Hello", "Open"], ["Öffnen", "Moin", "Geöffnet"]
    fill("a.xlf", units(old, [""] * 3), units(old, mine))
    found = fill("a.xlf", units(["One", "Two", *old], [""] * 5))
    assert re.findall(">([^<]*)</target>", found) == ["Bar", "Gjb", *mine]


@pytest.mark.parametrize("memory", [None, "tm"])
def test_properties_in_latin_1(run, memory):
    Path("out.properties").write_bytes(b"a=Gr\xfc\xdf Gott\n")
    write("in.properties", ["a=Hello", "b=Red"])
    with pytest.raises(ValueError, match="encoding holds for a target"):
        run("in.properties", memory=memory)
    for _ in range(2):
        run("in.properties", memory=memory, encoding="latin-1", answer=lambda _: "Röte")
        assert Path("out.properties").read_bytes() == b"a=Gr\xfc\xdf Gott\nb=R\\u00f6te\n"


def test_a_models_entry_with_a_persons_comment_outlasts_its_source(run):
    run(write("a.po", [text_of("a.po", KEYS[:2])]), "de.po")
    replace("de.po", "# Machine", "# Ask about this\n# Machine")
    report = run(write("a.po", [text_of("a.po", KEYS[2:3])]), "de.po")
    assert report.stale_keys == {"de.po": ["So red"]} and "# Ask about this" in read("de.po")


def test_without_an_update_the_refusal_names_it(fill):
    with pytest.raises(FileExistsError, match="which update=True keeps"):
        fill("a.json", '{"a": "Red"}', '{"a": "Rot"}', update=False)
