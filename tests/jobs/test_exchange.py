"""What goes into a memory and out of it: tables, TMX, projects' own files, and the listing."""

import csv
import json
import random
import sqlite3
from contextlib import closing
from pathlib import Path
from xml.sax.saxutils import escape

import openpyxl
import pytest

from accel_pipelines import (
    export_memory,
    import_memory,
    list_memory,
    remove_from_memory,
    search_memory,
    translate_file,
)
from accel_pipelines.cli.main import main
from accel_pipelines.formats.base.records import Record
from accel_pipelines.formats.entries import Document, Entry
from accel_pipelines.jobs.review import ReviewSheet
from accel_pipelines.memory.exchange.transfer import add_units
from accel_pipelines.memory.human_entries import HumanEntries, TmUnit, normalized
from accel_pipelines.memory.store import TranslationMemory
from accel_pipelines.translate.on_engine.sentence_model import SentenceModel
from accel_pipelines.translate.units import Translation, Unit
from tests.formats import archives
from tests.formats.conftest import SAMPLES
from tests.jobs.test_memory import change_sheet, sheet_rows, teach, translated

pytestmark = pytest.mark.version_independent
NONE = {"added": 0, "known": 0, "by_model": 0, "empty": 0}
LIST = "Free delivery;\nFree returns;\nNo fees;"
PARTS = [
    *';,|"\'\t\n\r\\=+-@&<>% \x07\u2028\ufeff', ";\n", "|\n", "\t\n", "\r\n", "word", "Öl", "да",
    "Ã¶", "007", "1.50", "<g1>", "</g1>", "<x2/>", "<n5/>", "_x0041_", "&amp;", "]]>", "en;de\n",
    "source;translation\n", LIST,
]  # fmt: skip


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(SentenceModel, "can_align", False)


def put(name, text):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(text, encoding="utf-8")
    return name


def output_for(pipe, name, text=None, memory="tm", **options):
    source, target = put(name, text) if text else name, Path(f"out.{Path(name).name}")
    target = target.with_name(target.name.replace("_en.arb", ".arb"))
    options |= {"memory": memory, "overwrite": True, "progress": False}
    output_for.report = translate_file(pipe, source, target, **options)
    return target.read_text(encoding="utf-8")


def entries(memory="tm"):
    return [(e["source"], e["translation"], e["context"]) for e in list_memory(memory)]


def remember(triples, memory="tm"):
    with closing(TranslationMemory(memory)) as opened:
        add_units(opened, (TmUnit("en", "de", s, t, context=c) for s, t, c in triples), 0)


def write_sheet(name, triples):
    with closing(ReviewSheet(Path(name))) as review:
        for source, translation, context in triples:
            record = Record(1, 1, "", list, [Unit(None, source, context=context)])
            entry = Entry(Document(None, None, None, "text"), record, "de")
            review.add(entry, [Translation(translation, language="en")])
        review.write(Path(name))


def resave(name, change=lambda row: row, separator=None, encoding="utf-8-sig"):
    """As a spreadsheet does. `change` takes each row but the header, by the columns' names."""
    if name.endswith(".xlsx"):
        book = openpyxl.load_workbook(name)
        header, *rows = book.active
        for row in rows:
            new = change({h.value: cell.value for h, cell in zip(header, row, strict=True)})
            for cell, value in zip(row, new.values(), strict=True):
                cell.value, cell.data_type = value, "s" if isinstance(value, str) else "n"
        book.save(name)
        return
    own = "\t" if name.endswith(".tsv") else ","
    with open(name, encoding=encoding, newline="") as stream:
        header, *rows = csv.reader(stream, delimiter=own)
    names = [each.removeprefix("ï»¿") for each in header]
    rows = [change(dict(zip(names, row, strict=True))).values() for row in rows]
    with open(name, "w", encoding="utf-8", newline="") as stream:
        csv.writer(stream, delimiter=separator or own).writerows([header, *rows])


def random_triples(seed):
    rng = random.Random(seed)

    def text(word):
        parts = [*rng.choices(PARTS, k=rng.randint(0, 6)), word]
        return "".join(rng.sample(parts, len(parts))) * rng.choice([1, 1, 1, 9])

    def context():
        return rng.choice([None, f"po:{text('k')}".replace("Ã", "A")])

    return [(text(f"a{n}a"), text("b"), context()) for n in range(rng.choice([1, 2, 8]))]


def as_stored(triples):
    return [(normalized(source), normalized(own), context) for source, own, context in triples]


@pytest.mark.parametrize(
    ("suffix", "separator"),
    [("csv", None), ("csv", ";"), ("tsv", None), ("tsv", ";"), ("tmx", None)],
)
def test_any_texts_come_back_from_an_export(suffix, separator):
    for seed in range(40):
        triples = random_triples(seed) if seed else [(LIST, f"{LIST}!", None)]
        remember(triples, f"{seed}.tm")
        export_memory(f"{seed}.tm", name := f"{seed}.{suffix}")
        if separator:
            resave(name, separator=separator)
        import_memory(f"{seed}.new", name)
        assert entries(f"{seed}.new") == as_stored(triples), seed
        assert import_memory(f"{seed}.tm", name) == NONE | {"known": len(triples)}


@pytest.mark.parametrize(
    ("suffix", "separator"),
    [("csv", None), ("csv", ";"), ("tsv", None), ("tsv", ";"), ("xlsx", None)],
)
def test_any_texts_come_back_from_a_sheet(suffix, separator):
    for seed in range(40):
        triples = random_triples(seed) if seed else [(LIST, f"{LIST}!", None)]
        write_sheet(name := f"{seed}.{suffix}", triples)
        assert import_memory(f"{seed}.tm", name) == NONE | {"by_model": len(triples)}, seed
        resave(name, lambda row: row | {"correction": row["translation"]}, separator)
        import_memory(f"{seed}.tm", name)
        assert entries(f"{seed}.tm") == as_stored(triples), seed


def test_anyones_table_is_split_as_its_header_is():
    assert teach((LIST, "a;\nb;\nc;"))["added"] == 1
    import_memory("tm", put("a.csv", "Texts, all\n\nen;de\na, b, c;d, e, f\ng, h, i;j, k, l\n"))
    assert [own for _, own, _ in entries()] == ["a;\nb;\nc;", "d, e, f", "j, k, l"]


def as_numbers(row):
    numbers = {"007": 7, "1.50": 1.5, "true": "TRUE", "12345678901234567": "1.23457E+16"}
    return {name: numbers.get(cell, cell) for name, cell in row.items()}


@pytest.mark.parametrize("name", ["sheet.csv", "sheet.xlsx"])
def test_what_a_spreadsheet_does_to_a_sheet_is_no_correction(name):
    pairs = [
        ("Open", "Öffnen"), ("Bond", "007"), ("Price", "1.50"), ("Yes", "true"), ("Oil", "Öl"),
        ("Code", "12345678901234567"), ("Café", "Kaffe"), ("Shut", "Schließen"), ("Six", "007"),
        ("Größe", "Maß"),
    ]  # fmt: skip
    write_sheet(name, [(*pair, "po:Tür") for pair in pairs])

    def saved(row):
        if name.endswith(".xlsx"):
            row = {
                n: c.encode().decode("cp1252") if isinstance(c, str) else c for n, c in row.items()
            }
        typed = {
            "CafÃ©": {"correction": "Café"},
            "Shut": {"translation": f"{row['translation']} für immer"},
            "Six": {"translation": "6"},
            "GrÃ¶ÃŸe": {"correction": row["translation"]},
        }
        return as_numbers(row) | typed.get(row["source"], {})

    resave(name, saved, encoding="cp1252")
    assert import_memory("tm", name) == NONE | {"added": 4, "by_model": 6}
    assert entries() == [
        ("Café", "Café", "po:Tür"), ("Shut", "Schließen für immer", "po:Tür"),
        ("Six", "6", "po:Tür"), ("Größe", "Maß", "po:Tür"),
    ]  # fmt: skip


def test_peoples_rows_of_an_export_come_back_as_they_were_written():
    triples = [("Open", "Öffnen", None), ("007", "Bond", None), ("Price", "1.50", None)]
    remember([*triples, ("Café", "Kaffe", None)])
    export_memory("tm", "all.csv")
    typed = {"Kaffe": {"translation": "Café"}}
    resave(
        "all.csv", lambda row: as_numbers(row) | typed.get(row["translation"], {}), ";", "cp1252"
    )
    assert "Öffnen".encode().decode("cp1252") in Path("all.csv").read_text(encoding="utf-8")
    assert import_memory("tm", "all.csv") == NONE | {"added": 1, "known": 3}
    import_memory("new", "all.csv")
    assert entries("new") == entries() == [*triples, ("Café", "Café", None)]


def test_the_sheet_lists_a_text_once_for_each_context(cipher):
    template = "".join(f'msgctxt "{own}"\nmsgid "Open"\nmsgstr ""\n\n' for own in ("door", "state"))
    output_for(cipher, "a.pot", template, review="sheet.csv")
    assert [row[-1] for row in sheet_rows("sheet.csv")] == ["context", "po:door", "po:state"]
    change_sheet("sheet.csv", "Open", "correction", "Öffnen")
    import_memory("tm", "sheet.csv")
    output = output_for(cipher, "a.pot")
    assert '"door"\nmsgid "Open"\nmsgstr "Öffnen"' in output
    assert '"state"\nmsgid "Open"\nmsgstr "Bcra"' in output


def test_a_context_in_anyones_table_is_a_note():
    import_memory("tm", put("a.csv", "source,target,context\nOpen,Auf,A button\n"), tgt_lang="de")
    assert entries() == [("Open", "Auf", None)]


def test_an_import_reads_its_file_without_locking_the_memory():
    def units():
        for number in range(1000):
            yield TmUnit("en", "de", f"a{number}", "b")
        with closing(sqlite3.connect("tm", timeout=0)) as other:
            other.execute("BEGIN EXCLUSIVE")

    with closing(TranslationMemory("tm")) as memory:
        assert add_units(memory, units(), 0)["added"] == 1000


def import_tmx(*units, tool="other"):
    """Each has its two segments, and then any properties."""
    body = "".join(
        "<tu>"
        + "".join(f'<prop type="{name}">{value}</prop>' for name, value in dict(*more).items())
        + f'<tuv xml:lang="en"><seg>{source}</seg></tuv>'
        + f'<tuv xml:lang="de"><seg>{own}</seg></tuv></tu>'
        for source, own, *more in units
    )
    header = f'<header creationtool="{tool}" srclang="en"/>'
    return import_memory("tm", put("a.tmx", f"<tmx>{header}<body>{body}</body></tmx>"))


def xliff(*sources):
    units = "".join(
        f'<trans-unit id="u{at}"><source>{own}</source></trans-unit>'
        for at, own in enumerate(sources)
    )
    file = f'<file original="a" source-language="en"><body>{units}</body></file>'
    return f'<xliff version="1.2">{file}</xliff>'


@pytest.mark.parametrize("tool", ["OmegaT", "a script"])
def test_an_alternative_never_replaces_the_default(cipher, tool):
    import_tmx(
        ("Open", "Geöffnet", {"id": "u7"}),
        ("Open", "Öffnen"),
        ("Open", "Offen", {"file": "a.xlf", "id": "u1"}),
        ("Open", "Auf", {"file": "a.txt", "prev": "One", "next": "Two"}),
        ("Open", "Frei", {"file": "a.txt", "prev": "", "next": "Three"}),
        ("Shut", "Zu", {"file": "a.txt", "prev": "One", "next": "Two"}),
        tool=tool,
    )
    assert len(entries()) == 6 and translated(cipher, "Open", "Shut") == ["Öffnen", "Fuhg"]
    targets = output_for(cipher, "a.xlf", xliff("Open", "Open", "Open")).split("</target>")[:-1]
    assert [each.rpartition(">")[2] for each in targets] == ["Öffnen", "Offen", "Öffnen"]


def test_omegats_alternative_alone_leaves_the_memorys_default(cipher):
    teach(("Open", "Öffnen"))
    import_tmx(("Open", "Offen", {"file": "a.xlf", "id": "u1"}), tool="OmegaT")
    assert translated(cipher, "Open") == ["Öffnen"]


def test_other_tools_ids_and_contexts_are_not_ours():
    import_tmx(
        ("Open", "Öffnen", {"file": "a.properties", "id": "open"}),
        ("Shut", "Zu", {"x-Context": "0, 0", "x-context": "po:1"}),
    )
    assert entries() == [("Open", "Öffnen", None), ("Shut", "Zu", None)]


def pair(words, opening="", closing="", i=1, x=None):
    match = f' x="{x}"' if x else ""
    return f'<bpt i="{i}"{match}>{escape(opening)}</bpt>{words}<ept i="{i}">{escape(closing)}</ept>'


B, EM = ("<b>", "</b>"), ("<i>", "</i>")
SENTENCE, SATZ = "Take the {} to the {}.", "Zum {} mit dem {}."
CODES = {
    "by x": (
        [pair("key", x=1), pair("gate", i=2, x=2)],
        [pair("Tor", x=2), pair("Schlüssel", i=2, x=1)],
    ),
    "by content": (
        [pair("key", *B), pair("gate", *EM, i=2)],
        [pair("Tor", *EM), pair("Schlüssel", *B, i=2)],
    ),
    "hi": (
        ['<hi x="1">key</hi>', '<hi x="2">gate</hi>'],
        ['<hi x="2">Tor</hi>', '<hi x="1">Schlüssel</hi>'],
    ),
    "ut and it": (
        ["<ut>{b</ut>key<ut>b}</ut>", '<it pos="begin">[</it>gate<it pos="end">]</it>'],
        ['<it pos="begin">[</it>Tor<it pos="end">]</it>', "<ut>{b</ut>Schlüssel<ut>b}</ut>"],
    ),
}


@pytest.mark.parametrize("kind", CODES)
@pytest.mark.parametrize("is_exported", [False, True])
def test_inline_elements_take_a_documents_own_tags(cipher, kind, is_exported):
    import_tmx((SENTENCE.format(*CODES[kind][0]), SATZ.format(*CODES[kind][1])))
    if is_exported:
        export_memory("tm", "all.tmx")
        assert import_memory("tm", "all.tmx") == NONE | {"known": 1}
        Path("tm").unlink()
        import_memory("tm", "all.tmx")
    for name, first, second, whole in [
        ("a.html", "<em>{}</em>", '<a href="a">{}</a>', "<p>{}</p>".format),
        ("a.md", "**{}**", "[{}](a)", str),
        ("a.xlf", '<g id="7">{}</g>', '<bx id="8"/>{}<ex id="8"/>', xliff),
    ]:
        source = SENTENCE.format(first.format("key"), second.format("gate"))
        wanted = SATZ.format(second.format("Tor"), first.format("Schlüssel"))
        assert wanted in output_for(cipher, name, whole(source))
        paragraph = whole(f"{first.format('Go')} on. {source} So far.")
        assert f"{first.format('Tb')} ba. {wanted} Fb sne." in output_for(cipher, name, paragraph)
        assert not output_for.report.flags


def test_inline_elements_serve_a_word_document(cipher):
    import docx

    import_tmx((f"The {pair('old', *B)} house.", f"Das {pair('alte', *B)} Haus."))
    runs = archives.run("So far. The ") + archives.run("old", "<w:i/>") + archives.run(" house.")
    archives.word_document("a.docx", [runs])
    translate_file(cipher, "a.docx", "b.docx", memory="tm", progress=False)
    assert [(run.text, run.italic) for run in docx.Document("b.docx").paragraphs[1].runs] == [
        ("Fb sne. Das ", None), ("alte", True), (" Haus.", None),
    ]  # fmt: skip


def test_codes_without_names_match_by_order_and_plain_text_keeps_its_markup(cipher):
    links = [('<a href="en">', "</a>"), ('<a href="de">', "</a>")]
    import_tmx((
        f"See <ph>{{0}}</ph> in {pair('it', *links[0])}.",
        f"{pair('Dort', *links[1])} ist <ph>{{0}}</ph><ph>&lt;wbr></ph>.",
    ))  # fmt: skip
    export_memory("tm", "all.tmx")
    assert pair("Dort", *links[1], i=2, x=2) in Path("all.tmx").read_text(encoding="utf-8")
    import_memory("new", "all.tmx")
    for memory in "tm", "new":
        assert output_for(cipher, "a.md", "See `x` in *it*.", memory) == "*Dort* ist `x`."
        assert translated(cipher, 'See {0} in <a href="en">it</a>.', memory=memory) == [
            '<a href="de">Dort</a> ist {0}<wbr>.'
        ]


def test_a_documents_tags_are_exported_as_inline_elements(cipher):
    output_for(cipher, "a.md", "Run `a` *now*")
    export_memory("tm", "all.tmx")
    text = Path("all.tmx").read_text(encoding="utf-8")
    assert (
        '<seg>Run <ph x="1" type="x-tag">&lt;x1/&gt;</ph> <bpt i="2" x="2" type="x-tag">&lt;g2&gt;'
        '</bpt>now<ept i="2">&lt;/g2&gt;</ept></seg>'
    ) in text
    assert import_memory("new", "all.tmx") == NONE | {"by_model": 1}
    import_memory("new", put("all.tmx", text.replace("abj", "jetzt")))
    assert output_for(cipher, "a.md", memory="new") == "Eha `a` *jetzt*"


def test_omegats_short_tags_are_markup_and_not_ours(cipher):
    import_tmx(
        (f"So {pair('far', '<g0>', '</g0>')} &lt;x1/>", f"{pair('Weit', '<g0>', '</g0>')} &lt;x1/>")
    )
    assert output_for(cipher, "a.md", "So *far* `a`") == "*Weit* `a`"


PO = r"""msgid ""
msgstr ""
"Language: ru\n"
"Content-Type: text/plain; charset=UTF-8\n"
"Plural-Forms: nplurals=3; plural=(n%10==1 && n%100!=11 ? 0 : n%10>=2 && n%10<=4 && (n%100<10 || n%100>=20) ? 1 : 2);\n"
"""  # noqa: E501
MESSAGES = [
    ('msgctxt "door"\nmsgid "Open"', ["Открыть"]),
    ('msgctxt "state"\nmsgid "Open"', ["Открыто"]),
    ('msgid "_Save"', ["_Сохранить"]),
    ('#, c-format\nmsgid "%s has %d%%\\n"', ["%2$d%% для %1$s\\n"]),
    ('#, c-format\nmsgid "One file"\nmsgid_plural "%d files"',
     ["%d файл", "%d файла", "%d файлов"]),
    ('msgid "day"\nmsgid_plural "days"', ["день", "дня", "дней"]),
    ('msgid "  -v   say more"', ["  -v   подробнее, как --verbose"]),
]  # fmt: skip


def po_entry(head, texts, is_empty=False):
    names = [f"msgstr[{at}]" for at in range(3)] if len(texts) > 1 else ["msgstr"]
    lines = (
        f'{name} "{"" if is_empty else own}"\n' for name, own in zip(names, texts, strict=True)
    )
    return f"\n{head}\n{''.join(lines)}"


def test_a_catalogue_fills_its_template(cipher, capsys):
    whole = PO + "".join(po_entry(*each) for each in MESSAGES)
    others = [
        ('#, fuzzy\nmsgid "Rename"', ["Удалить"]),
        ('msgid "Print"', [""]),
        ('msgid "Use --file=NAME"', ["Укажите --file=ИМЯ"]),
    ]
    put("ru.po", whole + "".join(po_entry(*each) for each in others))
    assert import_memory("tm", "ru.po") == NONE | {
        "added": 11, "empty": 1, "for_review": 1, "other_markup": 1,
    }  # fmt: skip
    template = PO + "".join(po_entry(*each, is_empty=True) for each in MESSAGES)
    options = {"tgt_lang": "ru", "prompt": "{target_language}: {text}"}
    assert output_for(cipher, "a.pot", template, **options) == whole
    assert not output_for.report.flags
    assert main(["memory", "import", "ru.po", "--memory=tm"]) == 0
    assert "Marked for review, and so left out: 1." in capsys.readouterr().out


def test_an_access_key_in_brackets_and_a_gaps_width_are_left_to_the_job():
    messages = [('msgid "_Open"', ["開く(_O)"]), ('msgid "-v    more"', ["-v      詳細"])]
    import_memory(
        "tm", put("ja.po", PO.replace("ru", "ja") + "".join(po_entry(*m) for m in messages))
    )
    assert [own for _, own, _ in entries()] == ["開く", "<x1/><br2/>詳細"]


APPROVALS = {
    "messages.pot": [(", fuzzy", ","), ("#,\n", ""), ("#,,", "#,")],
    "first.xlf": [("needs-review-translation", "final")],
    "second.xliff": [(' subState="mt:needs-review"', "")],
    "app.ts": [(' type="unfinished"', "")],
    "Localizable.xcstrings": [("needs_review", "translated")],
}
PAIRS = "strings.xml Localizable.strings messages.properties en.json extension.json app_en.arb"


@pytest.mark.parametrize(
    ("name", "language"),
    [*((name, "de") for name in APPROVALS), *((n, "ru") for n in PAIRS.split())],
)
def test_every_format_with_keys_is_imported(cipher, answer_with, name, language):
    options = {"tgt_lang": language, "prompt": "{target_language}: {text}"}
    text = output_for(cipher, SAMPLES / name, memory=None, **options)
    if name in APPROVALS:
        assert import_memory("marked", f"out.{name}")["for_review"] > 0
        for old, new in APPROVALS[name]:
            text = text.replace(old, new)
        counts = import_memory("tm", put(f"own/{name}", text))
    else:
        own = put(f"own/{name}", text)
        counts = import_memory("tm", SAMPLES / name, translated=own, tgt_lang=language)
    assert counts.keys() == NONE.keys() and counts["added"] > 0 == counts["empty"]
    asked = answer_with(str.upper)
    output = output_for(cipher, SAMPLES / name, **options)
    assert asked == [] and not output_for.report.flags
    if name in APPROVALS:
        counts = import_memory("tm", f"out.{name}")
        assert counts["added"] == 0 and "for_review" not in counts
    else:
        assert output == text


def android(*strings):
    items = "".join(f'<string name="{name}">{text}</string>' for name, text in strings)
    return f"<resources>{items}</resources>"


def test_a_pair_is_joined_by_its_keys(cipher):
    sources = ("a", "Open"), ("b", "Open"), ("c", "<b>All</b> of <i>it</i>"), ("d", "Shut")
    own = ("c", "<i>Davon</i> <b>alles</b>"), ("old", "Alt"), ("b", "Offen"), ("a", "Öffnen")
    files = put("values/s.xml", android(*sources)), put("values-de/s.xml", android(*own))
    assert main(["memory", "import", *files, "--to", "de", "--memory", "tm"]) == 0
    assert output_for(cipher, files[0]) == android(own[3], own[2], own[0], ("d", "Fuhg"))
    assert import_memory("tm", files[0], translated=files[1], tgt_lang="de") == NONE | {
        "known": 3, "empty": 1, "no_source": 1,
    }  # fmt: skip


def test_a_string_catalog_gives_each_of_its_languages():
    texts = {"de": "Auf", "en": "Open", "zh-Hans": "打开"}
    units = {c: {"stringUnit": {"state": "translated", "value": own}} for c, own in texts.items()}
    whole = {"sourceLanguage": "en", "strings": {"open": {"localizations": units}}}
    import_memory("tm", put("a.xcstrings", json.dumps(whole)))
    assert [list(each.values())[1:3] for each in list_memory("tm")] == [
        ["en", "de"], ["en", "zh-Hans"],
    ]  # fmt: skip
    assert import_memory("tm", "a.xcstrings", tgt_lang="zh") == NONE | {"known": 1}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("import a.xml", "then its translation"),
        ("import a.xml b.xml", "--to"),
        ("import a.xml a.po --to de", "not in the format of a.xml"),
        ("import a.txt b.xml --to de", "has no keys"),
        ("import a.po --to de", "no translations in those languages"),
        ("import", "takes a file"),
        ("export a.csv b.csv", "takes one file"),
        ("list far", "memory search"),
        ("search so far", "takes one text"),
        ("remove", "takes the ids"),
        ("remove far", "is no id"),
        ("remove 1 2", "no entry 2. Nothing was removed"),
        (f"remove {10**30}", "no entry"),
        ("remove 1 --to fr", "no entry 1 in those languages"),
    ],
)
def test_a_refused_command_changes_nothing(arguments, message, capsys):
    teach(("far", "weit"))
    put("a.xml", android(("a", "Open"))), put("b.xml", android(("a", "Auf")))
    put("a.txt", "far"), put("a.po", PO + po_entry(*MESSAGES[0]))
    assert main(["memory", *arguments.split(), "--memory=tm"]) == 2
    assert message in capsys.readouterr().err and entries() == [("far", "weit", None)]


def test_listing_searching_and_removing(cipher, capsys):
    def command(arguments):
        assert main(["memory", *arguments.split()]) == 0
        return capsys.readouterr().out

    remember([("Street", "Gasse", None), ("a\tb\n\x1b\\", "<g1>c</g1> d", "po:e")])
    with closing(TranslationMemory("tm")) as memory:
        HumanEntries(memory).add(TmUnit("en", "de", "Street", "Straße"), False, 86_400)
        HumanEntries(memory).add(TmUnit(None, "fr", "Street", "Rue"), True, 0)
    lines = [
        "1\ten\tde\t-\timported\t1970-01-01\tStreet\tGasse\n",
        "2\ten\tde\tpo:e\timported\t1970-01-01\ta\\tb\\n\\x1b\\\\\t<g1>c</g1> d\n",
        "3\ten\tde\t-\tedited\t1970-01-02\tStreet\tStraße\n",
        "4\t-\tfr\t-\timported\t1970-01-01\tStreet\tRue\n",
    ]
    assert command("list --memory tm") == command("--memory tm list") == "".join(lines[1:])
    assert command("list --to fr --memory tm") == lines[3]
    assert command("search --memory tm STRASSE") == lines[2]
    assert command("--to de search street --memory tm") == lines[2]
    assert [each["id"] for each in search_memory("tm", "C D")] == [2]
    assert json.loads(command("search rue --json --memory tm")) == {"entries": [{
        "id": 4, "source_language": None, "target_language": "fr", "context": None,
        "origin": "imported", "date": "1970-01-01T00:00:00Z", "source": "Street",
        "translation": "Rue",
    }]}  # fmt: skip
    assert command("remove 3 2 3 --memory tm") == (
        f"Removed:\n{lines[2]}{lines[1]}In force again:\n{lines[0]}"
    )
    assert translated(cipher, "Street") == ["Gasse"]
    assert remove_from_memory("tm", [1])["in_force_again"] == []
    assert translated(cipher, "Street") == ["Fgerrg"] and command("list --memory tm") == lines[3]


def test_a_damaged_memory_gives_the_entries_that_are_sound():
    teach(("far", "weit"), ("near", "nahe"))
    Path("tm").write_bytes(Path("tm").read_bytes().replace(b"weit", b"wait"))
    with pytest.warns(UserWarning, match="damaged"):
        assert entries() == [("near", "nahe", None)]
    with pytest.warns(UserWarning, match="damaged"):
        assert export_memory("tm", "all.tmx")["by_people"] == 1
    with pytest.raises(FileNotFoundError):
        list_memory("missing")
