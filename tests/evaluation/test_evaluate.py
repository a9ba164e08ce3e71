"""`evaluate`, with models whose answers are known."""

import csv
import json
import random
from html.parser import HTMLParser
from pathlib import Path

import openpyxl
import pytest
import sacrebleu

from accel_pipelines import evaluate, import_memory
from accel_pipelines.cli.main import main
from accel_pipelines.evaluation.contenders import contenders_from
from accel_pipelines.evaluation.references import TextPair
from accel_pipelines.evaluation.scores import Metric
from accel_pipelines.translate.protect.tags import without_tags
from tests.cipher import enciphered
from tests.endpoint import completion
from tests.memory.exchange import put

pytestmark = [pytest.mark.version_independent, pytest.mark.usefixtures("here")]
WORDS = "river stone light garden window quiet morning bread yellow horse".split()  # noqa: SIM905
PO = 'msgid ""\nmsgstr "Language: de\\n"\n\n'


def texts(count, seed=0):
    generator = random.Random(seed)
    return [
        " ".join(generator.choices(WORDS, k=generator.randint(3, 9))) + "." for _ in range(count)
    ]


def blurred(lines, share, seed=0):
    """With that share of the words replaced."""
    generator = random.Random(seed)
    return [
        " ".join(generator.choice(WORDS) if generator.random() < share else w for w in each.split())
        for each in lines
    ]


def run(*arguments, **options):
    return evaluate(*arguments, **{"progress": False} | options)


def write_files(count):
    sources = texts(count)
    references = blurred(map(enciphered, sources), 0.2)
    for name, lines in ("dev.en", sources), ("dev.de", references):
        put(name, "\n".join(lines) + "\n")
    return sources, references


@pytest.mark.parametrize("seed", range(5))
def test_the_scores_are_sacrebleus(seed, fake):
    sources = texts(40, seed)
    references = blurred(outputs := list(map(enciphered, sources)), 0.1 * (seed + 1), seed)
    [result] = run(fake, sources, references).results
    assert result.outputs == outputs
    assert result.chrf == sacrebleu.corpus_chrf(outputs, [references]).score
    assert result.bleu == sacrebleu.corpus_bleu(outputs, [references]).score
    assert result.chrf_by_text[3] == sacrebleu.sentence_chrf(outputs[3], [references[3]]).score


def test_bleu_has_words_in_a_script_without_spaces():
    references, outputs = ["今日はとても良い天気ですね。"], ["今日はとても良い天気でした。"]
    bleu = Metric.bleu([TextPair("", references[0])], "ja")
    expected = sacrebleu.corpus_bleu(outputs, [references], tokenize="char").score
    assert bleu.score(bleu.counts(outputs)) == expected > 50


def test_the_interval_seldom_parts_equal_models_and_finds_a_worse_one():
    chrf, verdicts = Metric.chrf([TextPair("", each) for each in texts(60)]), []
    for seed in range(20):
        first, equal, worse = (
            chrf.counts(blurred(texts(60), share, 3 * seed + at))
            for at, share in enumerate([0.2, 0.2, 0.6])
        )
        verdicts.append(chrf.difference(equal, first).verdict)
    assert verdicts.count("too few texts to tell") >= 16
    difference = chrf.difference(worse, first)
    assert difference.verdict == "worse" and difference.low < difference.value < difference.high
    assert chrf.difference(first, first).verdict == "about the same"
    assert chrf.difference(worse[:10], first[:10]).verdict == "too few texts to tell"


TMX = (
    '<tmx version="1.4"><header srclang="en"/><body><tu><tuv xml:lang="en"><seg>Open <ph x="1">'
    '&lt;br&gt;</ph>it</seg></tuv><tuv xml:lang="de"><seg>Bcra <ph x="1">&lt;br&gt;</ph>vg</seg>'
    "</tuv></tu></body></tmx>"
)


@pytest.mark.parametrize(
    ("files", "left_out"),
    [
        ({"a.en": "\ufeffOpen it\r\n\r\nNone\r\n", "a.de": "Bcra vg\n\n \n\n\n"}, {"empty": 1}),
        ({"a.csv": "en;de\nOpen it;Bcra vg\nNone;\n"}, {"empty": 1}),
        ({"a.tmx": TMX}, {}),
        ({"a.tsv": "source\treference\nOpen it\tBcra vg"}, {}),
        ({"a.tsv": "source\ttarget\treference\nOpen it\tBcra vg\tPage 3"}, {}),
        (
            {
                "a.po": PO
                + 'msgid "Open it"\nmsgstr "Bcra vg"\n\n#, fuzzy\nmsgid "No"\nmsgstr "Ja"\n'
            },
            {"for_review": 1},
        ),
        (
            {"en.json": '{"a": "Open it"}', "de.json": '{"b": "Ja", "a": "Bcra vg"}'},
            {"no_source": 1},
        ),
    ],
)
def test_references_come_from_any_form(files, left_out, fake):
    evaluation = run(fake, *(put(*each) for each in files.items()), tgt_lang="de")
    assert (
        list(map(without_tags, evaluation.sources)) == ["Open it"]
        and evaluation.left_out == left_out
    )
    assert evaluation.results[0].chrf == 100


def test_accents_in_two_parts_score_the_same(fake):
    assert run(fake, ["pnsé"], ["cafe\u0301"]).results[0].chrf == 100


def test_a_workbooks_other_sheets_are_named(fake):
    book = openpyxl.Workbook()
    for sheet in book.active, book.create_sheet("More"):
        for row in ["en", "de"], ["Hi", "Hallo"]:
            sheet.append(row)
    book.create_sheet("Blank")
    book.save("a.xlsx")
    with pytest.warns(UserWarning, match=r"and not More\."):
        run(fake, "a.xlsx")


def test_a_memorys_entries_are_not_looked_up_unless_the_references_are_others(fake):
    import_memory("tm", put("own.csv", "en,de,fr\nOpen it,Mach es auf,Ouvre\nShut it,Zu,Ferme\n"))
    before = Path("tm").read_bytes()
    [own] = run(fake, memory="tm", tgt_lang="de").results
    assert own.outputs == ["Bcra vg", "Fuhg vg"] and not own.from_memory
    beside = run(fake, ["Open it", "Hi"], ["Auf", "Hallo"], memory="tm")
    assert beside.results[0].outputs == ["Mach es auf", "Uv"] and "served 1" in str(beside.notes())
    assert Path("tm").read_bytes() == before
    with pytest.raises(ValueError, match=r"de, fr\. Choose one with tgt_lang"):
        run(fake, memory="tm")


def test_terms_and_spans_are_counted_in_the_outputs(fake):
    import_memory("tm", put("own.csv", "en,de\nA cart for {a} and {a},Ein Wagen für {a}\n"))
    sources = ["A cart for {a} and {a}", "The cart has {b} in it"]
    [result] = run(fake, sources, ["x", "y"], memory="tm", glossary={"cart": "Korb"}).results
    assert (result.terms_kept, result.spans_kept) == (1 / 2, 2 / 3)
    assert run(fake, ["Hi"], ["Hallo"]).results[0].spans_kept is None


def test_each_model_is_tried_with_each_setting_that_it_can_have():
    models = ["a", {"model": "b", "precision": "int4"}, {"model": "c", "endpoint": "url"}]
    found = contenders_from(models, {"precision": ["float32", "int8"], "num_beams": [4]})
    assert [(each.model, *each.keywords.values()) for each in found] == [
        ("a", "float32", 4), ("a", "int8", 4), ("b", "int4", 4), ("c", "url"),
    ]  # fmt: skip


@pytest.fixture
def command(endpoint, capsys):
    """With a good remote model and a bad one."""

    def answer(asked):
        own = enciphered(asked.text)
        return completion(
            asked, own if asked.body["model"] == "good" else blurred([own], 0.5, own)[0]
        )

    def command(*more, code=0):
        endpoint.answer, at = answer, f"--endpoint={endpoint.url}?key=secret"
        given = ["--source=dev.en", "--reference=dev.de", "--from=en", "--to=de", "--quiet"]
        assert main(["evaluate", *given, at, "--model=good", "--model=<bad>", at, *more]) == code
        return capsys.readouterr()

    return command


def test_the_command_compares_with_the_first(command):
    _, references = write_files(50)
    printed = command("--json", "--outputs=new/all.csv").out
    good, bad = json.loads(printed)["results"]
    assert (good["model"], good["chrf_difference"], good["peak_megabytes"]) == ("good", None, None)
    assert bad["chrf_difference"]["value"] == bad["chrf"] - good["chrf"] and "secret" not in printed
    with open("new/all.csv", encoding="utf-8-sig", newline="") as stream:
        outputs = [row[3] for row in csv.reader(stream)][1:]
    assert bad["chrf"] == sacrebleu.corpus_chrf(outputs, [references]).score
    assert "By chrF, 2 is worse than 1." in command().out
    assert "too small to tell" in command("--limit=10").out


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


def test_the_page_has_the_chart_and_keeps_texts_as_text(command):
    sources, references = write_files(12)
    sources[0] += " We saw <script>alert(1)</script> and <img src=x> near the big old river"
    put("dev.en", "\n".join(sources))
    put("dev.de", "\n".join([enciphered(sources[0]), *references[1:]]))
    command("--report=out.html")
    page = Page(Path("out.html").read_text("utf-8"))
    assert not {"script", "img", "bad", "link"} & {tag for tag, _ in page.tags}
    assert sources[0] in page.text and "<bad>" in page.text
    good, bad = (own for tag, own in page.tags if tag == "circle")
    assert 0 < float(good["cy"]) < float(bad["cy"]) < 300
    assert "--overwrite" in command("--report=out.html", code=2).err


@pytest.mark.parametrize(
    ("files", "options", "cause"),
    [
        ({"a.en": "One\nTwo\n", "a.de": "Eins\n"}, {}, "2 lines and the reference 1"),
        ({"a.en": "One\n"}, {}, "both source and reference"),
        ({"a.srt": "1\n", "b.srt": "1\n"}, {}, "read as srt"),
        ({"a.en": "\n", "a.de": "\n"}, {}, "no translations in a.en and a.de"),
        ({"a.csv": "en,de\nHi,Hallo"}, {"tgt_lang": "fr"}, "no translations in those languages"),
        ({"a.csv": "en,de\nHi,Hallo"}, {"tgt_lang": "de,fr"}, "one target"),
        ({"a.csv": "en,de\nHi,Hallo"}, {"outputs": "a.csv", "overwrite": True}, "is an input"),
        ({"a.csv": "en,de\nHi,Hallo"}, {"report": "a.txt"}, "must end in .html"),
        ({"a.csv": "en,de\nHi,Hallo"}, {"precision": "int8"}, "has its precision"),
        ({"a.csv": "en,de\nHi,Hallo"}, {"num_beams": []}, "nothing to compare"),
        ({}, {"memory": "none.tm"}, "does not exist"),
        ({}, {}, "Name people's translations"),
    ],
)
def test_mistakes_are_named(files, options, cause, fake):
    with pytest.raises((OSError, ValueError), match=cause):
        run(fake, *(put(*each) for each in files.items()), **options)
