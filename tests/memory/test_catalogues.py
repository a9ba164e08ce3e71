"""Projects' own files go into a memory, whose entries can be listed, searched and removed."""

import json
from contextlib import closing
from pathlib import Path

import pytest

from accel_pipelines import (
    export_memory,
    import_memory,
    list_memory,
    remove_from_memory,
    search_memory,
)
from accel_pipelines.cli.main import main
from accel_pipelines.memory.human_entries import HumanEntries, TmUnit
from accel_pipelines.memory.store import TranslationMemory
from tests.fake import into
from tests.formats.conftest import SAMPLES
from tests.memory.exchange import NONE, entries, output_for, put, remember
from tests.memory.test_entries import teach, translated

pytestmark = [pytest.mark.version_independent, pytest.mark.usefixtures("here")]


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


def test_a_catalogue_fills_its_template(capsys):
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
    assert output_for(into("ru"), "a.pot", template, tgt_lang="ru") == whole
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
PAIRS += " rails.yml symfony.yaml Resources.resx"


@pytest.mark.parametrize(
    ("name", "language"),
    [*((name, "de") for name in APPROVALS), *((n, "ru") for n in PAIRS.split())],
)
def test_every_format_with_keys_is_imported(answer_with, name, language):
    model, options = into(language), {"tgt_lang": language}
    text = output_for(model, SAMPLES / name, memory=None, **options)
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
    output = output_for(model, SAMPLES / name, **options)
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
