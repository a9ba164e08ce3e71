"""Contexts, and the files that hold both languages: guesses, drafts, templates and segments."""

import re
import subprocess

import pytest

from accel_pipelines.formats.base.records import ReadOptions
from accel_pipelines.formats.registry import FORMATS
from accel_pipelines.formats.sniffing import format_in
from accel_pipelines.translate.protect.edited_tags import APPROVED
from accel_pipelines.translate.units import ByPerson
from tests.cipher import enciphered
from tests.formats.conftest import SAMPLES
from tests.formats.test_software import QT_NOTE, catalog, compiled

pytestmark = [pytest.mark.version_independent, pytest.mark.usefixtures("plain_note")]
NOTE = "# Machine translation\n"
MACHINE = 'state="needs-review-translation" state-qualifier="mt-suggestion"'
RULE = '"Plural-Forms: nplurals=2; plural=(n != 1);\\n"\n'


def po(entries, language="de"):
    return catalog(entries, language).replace('"Content', RULE + '"Content')


def pairs(*texts):
    return "\n\n".join(f'msgid "{source}"\nmsgstr "{own}"' for source, own in texts)


def qt(*messages, language="de"):
    inner = "".join(
        each if "<message" in each else f"<message>{each}</message>" for each in messages
    )
    return f'<TS language="{language}"><context><name>W</name>{inner}</context></TS>'


def xliff(units, language="de"):
    file = f'<file original="f" source-language="en" target-language="{language}">'
    return f'<xliff version="1.2">{file}<body>{units}</body></file></xliff>'


def unit(source, target, own=""):
    return f'<trans-unit id="u"{own}><source>{source}</source>{target}</trans-unit>'


def second(segments, language="de"):
    root = f'<xliff version="2.0" srcLang="en" trgLang="{language}">'
    return f'{root}<file id="f"><unit id="u">{segments}</unit></file></xliff>'


@pytest.fixture
def read(tmp_path):
    """Returns a text's cells, and its last record, which has the rest and writes the whole."""

    def read(name, text, is_output=False, by_person=()):
        (file := tmp_path / f"read.{name}").write_text(text)
        reading = ReadOptions((), ["de"], "utf-8", None, None, False, True, is_output=is_output)
        with file.open("rb") as stream:
            *records, last = FORMATS[format_in(file, False)].read(stream, name, reading)
        for record, own in zip(records, by_person, strict=False):
            record.render([ByPerson(own) if own else record.units[0].existing])
        return [record.units[0] for record in records], last

    return read


PLURAL = 'msgid "A cat"\nmsgid_plural "Cats"\nmsgstr[0] "{}"\nmsgstr[1] "{}"'
EMPTY = pairs(("Open", ""))
ICU = '{"a": "{n, plural, one{Sheep} other{Sheep}}"}'
ANDROID = """<resources><string name="a">Open</string><string name="a" product="tv">Open</string>
<plurals name="b"><item quantity="one">Sheep</item><item quantity="other">Sheep</item></plurals>
<string-array name="c"><item>Open</item></string-array></resources>"""
CONTEXTS = {
    "a.po": (
        po(f'{EMPTY}\n\nmsgctxt "door"\n{EMPTY}\n\n{PLURAL.format("", "")}'),
        ["po:", "po:door", "po:[0]", "po:[1]"],
    ),
    "a.ts": (
        qt(
            "<source>Open</source>",
            "<source>Open</source><comment>door</comment>",
            '<message id="s" numerus="yes"><source>%n sheep</source></message>',
        ),
        ["qt:W", "qt:W (door)", "qt:W #s[0]", "qt:W #s[1]"],
    ),
    "a.xlf": (xliff(f'<group id="g">{unit("Open", "")}</group>'), ["xliff:f/g/u"]),
    "a.xliff": (second('<segment id="s"><source>Open</source></segment>'), ["xliff:f/u/s"]),
    "a.xcstrings": ('{"sourceLanguage": "en", "strings": {"Open": {}}}', ["xcstrings:Open"]),
    "a.xml": (
        ANDROID,
        ["android:a", "android:a (tv)", "android:b[one]", "android:b[other]", "android:c[0]"],
    ),
    "a.json": ('{"menu": {"open": "Open"}}', ["messages:menu.open"]),
    "b.json": (ICU, ["messages:a/n/one", "messages:a/n/other"]),
    "a.arb": (ICU, ["arb:a/n/one", "arb:a/n/other"]),
    "a.strings": ('"a" = "Open";', ["strings:a"]),
    "a.properties": ("a=Open", ["properties:a"]),
}


@pytest.mark.parametrize("name", CONTEXTS)
def test_contexts(name, read, translate, cipher):
    source, expected = CONTEXTS[name]
    assert [cell.context for cell in read(name, source)[0]] == expected
    output = translate(name, source).read_text()
    assert [cell.context for cell in read(name, output, is_output=True)[0]] == expected


OLD = '# Old source: "Delete"\n# Old translation: "Löschen"\n'
GUESS = '# Mine\n#: a.c:1\n#, fuzzy\n#| msgid ""\n#| "Delete"\nmsgid "Rename"\nmsgstr "Löschen"'


def test_a_stale_guess_is_translated_again_once(translate, cipher, read):
    expected = po(f'# Mine\n{OLD}{NOTE}#: a.c:1\n#, fuzzy\nmsgid "Rename"\nmsgstr "Eranzr"')
    assert translate("a.po", po(GUESS)).read_text() == expected
    assert translate("a.po", expected).read_text() == expected
    assert [cell.text for cell in read("a.po", po(GUESS), is_output=True)[0]] == [""]
    written = read("a.po", po(GUESS), by_person=["Umbenennen"])[1].render([]).decode()
    assert written == po(f'# Mine\n{OLD}#: a.c:1\nmsgid "Rename"\nmsgstr "Umbenennen"')


def test_all_of_a_stale_plural_is_kept(translate, cipher):
    previous = '#| msgctxt "pet"\n#| msgid "A dog"\n#| msgid_plural "Dogs\\n"\n'
    source = po(f"#, fuzzy\n{previous}" + PLURAL.format("Ein Hund", "Hunde\\n"))
    assert translate("a.po", source).read_text() == po(
        '# Old context: "pet"\n# Old source: "A dog"\n# Old source: "Dogs\\n"\n'
        '# Old translation: "Ein Hund"\n# Old translation: "Hunde\\n"\n'
        f"{NOTE}#, fuzzy\n{PLURAL.format('N png', 'Pngf')}"
    )


@pytest.mark.parametrize(
    ("comments", "is_stale", "is_draft"),
    [
        ('#, fuzzy\n#| msgid "A cat"\n#| msgid_plural "Kittens"', True, False),
        ('#, fuzzy\n#| msgid "A cat"', True, False),
        (f'{NOTE}#, fuzzy\n#| msgid "A dog"\n#| msgid_plural "Cats"', True, False),
        ('#, fuzzy\n#| msgctxt "a"\n#| msgid "A cat"\n#| msgid_plural "Cats"', False, True),
        ('#, fuzzy\n#| msgctxt "a"', False, True),
        ("#, fuzzy", False, True),
        (f"{NOTE}#, fuzzy", False, False),
        ('#| msgid "A dog"', False, False),
    ],
    ids=range(8),
)
def test_guesses_and_drafts(comments, is_stale, is_draft, read, translate, cipher):
    source = po(f"{comments}\n{PLURAL.format('Eine Katze', 'Katzen')}")
    assert [cell.is_draft for cell in read("a.po", source)[0]] == [is_draft, False]
    output = translate("a.po", source).read_text()
    assert ('"Pngf"' in output and output.count(NOTE) == 1) if is_stale else output == source


def test_a_form_that_is_there_keeps_its_bytes_and_its_mark(read):
    entry = "#, fuzzy\n" + PLURAL.format('Eine "\n"Katze', "{}")
    last = read("a.po", po(entry.format("")), by_person=[None, "Katzen"])[1]
    assert last.render([]).decode() == po(entry.format("Katzen"))


def test_gettext_keeps_our_note_and_selects_by_it(translate, cipher, tmp_path):
    entries = pairs(("Open", ""), ("Close", "")) + "\n\n#, fuzzy\n" + pairs(("Save", "Sichern"))
    output = translate("a.po", po(entries))
    output.write_text(output.read_text().replace("#, fuzzy\n", "", 1))
    command = (
        "msgmerge -q out.a.po a.po | msgattrib --only-fuzzy "
        "| msggrep --comment -e '^Machine translation'"
    )
    selected = subprocess.check_output(command, shell=True, cwd=tmp_path, text=True)
    assert re.findall('(?m)^msgid "(.+)"', selected) == ["Close"]


def message(comment, translation, source="Rename"):
    return qt(f"\n  <source>{source}</source>{comment}\n  {translation}\n")


def commented(*lines):
    return "\n  <translatorcomment>{}</translatorcomment>".format("\n".join(lines))


UNFINISHED = '<translation type="unfinished">{}</translation>'


@pytest.mark.parametrize("own", [[], ["Mine &amp; yours"]])
def test_lupdates_guess_is_translated_again_once(own, translate, cipher, read):
    old = "\n  <oldsource>&amp;Delete</oldsource>" + (commented(*own) if own else "")
    source = message(old, UNFINISHED.format("Löschen"))
    notes = [*own, 'Old source: "&amp;Delete"', 'Old translation: "Löschen"']
    expected = message(commented(*notes, "Machine translation"), UNFINISHED.format("Eranzr"))
    assert translate("a.ts", source).read_text() == expected
    assert translate("a.ts", expected).read_text() == expected
    assert [cell.text for cell in read("a.ts", source, is_output=True)[0]] == [""]
    finished = source.replace(' type="unfinished"', "")
    assert translate("a.ts", finished).read_text() == finished


OPEN = pairs(("Open", "Auf"))
SEGMENT = "<segment {}><source>Open</source><target>Auf</target></segment>"
MARKED = {  # as ours, as a person's draft, and approved
    "a.po": [po(f"# Mine\n{each}{OPEN}") for each in (f"{NOTE}#, fuzzy\n", "#, fuzzy\n", "")],
    "a.ts": [
        message(f"\n  {QT_NOTE}", UNFINISHED.format("Auf")),
        message("", UNFINISHED.format("Auf")),
        message("", "<translation>Auf</translation>"),
    ],
    "b.ts": [
        message(commented("Machine translation", "Mine"), UNFINISHED.format("Auf")),
        message(commented("Mine"), UNFINISHED.format("Auf")),
        message(commented("Mine"), "<translation>Auf</translation>"),
    ],
    "a.xlf": [
        xliff(unit("Open", f"<target {each}>Auf</target>"))
        for each in (MACHINE, 'state="needs-l10n"', 'state="translated"')
    ],
    "a.xliff": [
        second(SEGMENT.format(f"state={each}"))
        for each in ('"translated" subState="mt:needs-review"', '"initial"', '"reviewed"')
    ],
}


@pytest.mark.parametrize("name", MARKED)
def test_ours_is_told_from_a_draft(name, read, translate, cipher):
    ours, draft, approved = versions = MARKED[name]
    assert [read(name, each)[0][0].is_draft for each in versions] == [False, True, False]
    assert translate(name, draft).read_text() == draft
    outputs = [read(name, each, is_output=True) for each in versions]
    assert [cells[0].text for cells, _ in outputs] == ["Auf", "Auf", f"{APPROVED}Auf"]
    assert len({last.frame for _, last in outputs}) == 1
    assert read(name, ours, by_person=["Auf"])[1].render([]).decode() == approved


def test_xcodes_marks_are_no_drafts(read, translate, cipher):
    output = translate("Localizable.xcstrings").read_text()
    assert "needs_review" in output
    assert not any(cell.is_draft for cell in read("a.xcstrings", output)[0])


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [("a.po", "(n != 1)", "n != 1"), ("a.po", "Mine", "Ours"), ("b.ts", "Mine", "Ours")],
)
def test_a_change_to_the_header_or_a_comment_shows(name, old, new, read):
    text = MARKED[name][0]
    assert new in read(name, text.replace(old, new), is_output=True)[1].frame


@pytest.mark.parametrize("command", ["msginit --no-translator -l en -o - -i", "msgen"])
def test_gettexts_english_catalogs_are_templates(command, translate, cipher):
    source = subprocess.check_output([*command.split(), SAMPLES / "messages.pot"])
    found = compiled(translate("a.po", source, tgt_lang="ru"))
    expected = compiled(translate("messages.pot", tgt_lang="ru"))
    assert found.info()["language"] == "ru" and "nplurals=3" in found.info()["plural-forms"]
    assert found.pgettext("menu", "_Open the file") == "_Bcra gur svyr"
    assert found._catalog | {"": ""} == expected._catalog | {"": ""}


COPY, OK = ("Open the file", "Open the file"), ("Ok", "Ok")


@pytest.mark.parametrize(
    ("language", "texts"),
    [
        ("en_US", [COPY, ("Say 'no'...", "Say “no”…"), ("Colour", "Color"), ("New", "")]),
        ("en@boldquot", [("Say 'no'", "Say “\\033[1mno\\033[0m”")]),
        ("", [OK, ("Open", "Open")]),
        ("fr", [COPY, OK]),
    ],
    ids=range(4),
)
def test_templates(language, texts, translate, cipher):
    found = compiled(translate("a.po", po(pairs(*texts), language)))
    assert found.info()["language"] == "de"
    assert [found.gettext(each) for each, _ in texts] == [enciphered(each) for each, _ in texts]


@pytest.mark.parametrize(
    ("language", "texts"),
    [
        ("fr", [COPY, OK, ("No", "Non")]),
        ("fr", [OK]),
        ("fr", [("Image source:", "Image source :")]),
        ("fr", [COPY, ("Close the whole window", "")]),
        ("en_GB", [COPY, ("Color", "Colour")]),
        ("en", [OK, ("Name", "Name"), ("Datei öffnen", "Open the file")]),
    ],
    ids=range(6),
)
def test_a_language_with_some_equal_entries_is_no_template(language, texts, translate):
    with pytest.raises(ValueError, match=f"has translations into {language}, and not into de"):
        translate("a.po", po(pairs(*texts), language))


@pytest.mark.parametrize(
    ("language", "texts"),
    [("de", [COPY]), ("", [COPY, ("No", "Nein")]), ("", [OK, ("Close the door", "")])],
    ids=range(3),
)
def test_the_targets_copies_stay(language, texts, translate, cipher):
    assert f"\n\n{pairs(texts[0])}\n" in translate("a.po", po(pairs(*texts), language)).read_text()


def test_a_template_in_the_language_that_its_header_names(translate, cipher):
    source = po(pairs(("Ouvrir le fichier", "Ouvrir le fichier"), ("Etat", "État")), "fr")
    source = source.replace('"Content', '"X-Source-Language: fr\\n"\n"Content')
    assert compiled(translate("a.po", source)).gettext("Etat") == "Rgng"


def test_a_limit_leaves_no_copy_to_pass_for_a_translation(translate, cipher):
    output = translate("a.po", po(pairs(OK, COPY), "en"), limit=1).read_text()
    assert output == po(f"{NOTE}#, fuzzy\n" + pairs(("Ok", "Bx"), (COPY[0], "")))


def test_qts_and_xliffs_templates(translate, cipher):
    def cats(opening, *forms):
        inner = "".join(f"    <numerusform>%n {each}</numerusform>" for each in forms)
        own = f"<source>%n cat(s)</source>{opening}{inner}</translation>"
        return f'<message numerus="yes">{own}</message>'

    source = qt(cats("<translation>", "cat", "cats"), language="en_US")
    expected = cats(f'{QT_NOTE}<translation type="unfinished">', "png", "pngf", "pngf")
    assert translate("a.ts", source, tgt_lang="ru").read_text() == qt(expected, language="ru")

    source = xliff(unit("Open", '<target state="final">Open</target>', ' approved="yes"'), "en")
    expected = xliff(unit("Open", f"<target {MACHINE}>Bcra</target>"))
    assert translate("a.xlf", source).read_text() == expected

    segment = "<segment {}><source>Open</source><target>{}</target></segment>"
    source = second(segment.format('state="final"', "Open"), "en")
    expected = second(segment.format('state="translated" subState="mt:needs-review"', "Bcra"))
    assert translate("a.xliff", source).read_text() == expected


def mark(mid, text):
    return f'<mrk mtype="seg" mid="{mid}">{text}</mrk>'


def segmented(target, own=""):
    stop = "Stop <x id='2'/>."
    marks = f'<g id="1">{mark(1, "Go.")}</g> {mark(2, stop)}{mark(3, " ")}'
    return xliff(unit("Go. Stop.", f"<seg-source>{marks}</seg-source>{target}", own))


MINE = "<g id=\"1\"><mrk mid='1' mtype='seg'>L&#111;s.</mrk></g>"
FIRST, STOP = f'<g id="1">{mark(1, "Tb.")}</g>', mark(2, "Fgbc <x id='2'/>.")
BLANK = mark(3, " ")


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (f'{MINE}\n<mrk mtype="seg" mid="2"/>', f"{MINE}\n{STOP}"),
        (mark(2, "") + MINE, STOP + MINE),
        (MINE, f"{MINE} {STOP}{BLANK}"),
        (mark(2, "Halt."), f"{FIRST} {mark(2, 'Halt.')}{BLANK}"),
        ("", f"{FIRST} {STOP}{BLANK}"),
    ],
    ids=range(5),
)
def test_a_half_translated_unit_is_completed(old, new, translate, cipher, read):
    source = segmented(f'<target state="final">{old}</target>', ' approved="yes"')
    expected = segmented(f"<target {MACHINE}>{new}</target>")
    assert translate("a.xlf", source).read_text() == expected
    assert translate("a.xlf", expected).read_text() == expected
    for text, is_output in (source, False), (source, True), (expected, True):
        assert [cell.key for cell in read("a.xlf", text, is_output)[0]] == ["f/u/1", "f/u/2"]


@pytest.mark.parametrize("old", ["Los. Halt.", f"{MINE} Halt.", MINE + mark(9, "Halt.")])
def test_a_target_with_other_segments_stays(old, translate, cipher):
    source = segmented(f"<target>{old}</target>")
    assert translate("a.xlf", source).read_text() == source


def test_an_edit_of_a_segment_outlasts_an_update(translate, cipher, tmp_path):
    options = {"memory": tmp_path / "memory", "update": True}
    source = segmented(f"<target>{MINE}</target>")
    output = translate("a.xlf", source, **options)
    output.write_text(output.read_text().replace("Fgbc", "Halt"))
    new = f"{MINE} {STOP.replace('Fgbc', 'Halt')}{BLANK}"
    expected = segmented(f'<target state="translated">{new}</target>')
    assert translate("a.xlf", source + "\n", **options).read_text() == expected + "\n"


def test_the_empty_segments_of_xliff_2_are_filled(translate, cipher):
    mine, stop = SEGMENT.format("state='final'"), "<source>Stop</source>"
    source = second(
        f'{mine}<segment state="final">{stop}<target/></segment><segment>{stop}</segment>'
    )
    state = 'state="translated" subState="mt:needs-review"'
    new = f"<segment {state}>{stop}<target>Fgbc</target></segment>"
    assert translate("a.xliff", source).read_text() == second(mine + new + new)


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [("a.xlf", 'id="u"', 'id="u" approved="yes"'), ("a.xliff", '"translated"', '"final"')],
)
def test_an_approval_outweighs_a_mark_that_was_left(name, old, new, read):
    ours = MARKED[name][0]
    [cell], last = read(name, ours.replace(old, new), is_output=True)
    assert cell.text == f"{APPROVED}Auf" and last.frame == read(name, ours, True)[1].frame
