"""Code, maths, short codes and acronyms that nothing marks come out as they went in."""

import time

import openpyxl
import pytest

from accel_pipelines import translate_file
from accel_pipelines.translate.checks.faults import changes_a_symbol
from accel_pipelines.translate.protect.bare_code import calls, with_bare_code
from accel_pipelines.translate.protect.formulas import with_formulas
from accel_pipelines.translate.protect.identifiers import short_codes
from tests.cipher import enciphered
from tests.translate.test_markup import check_kept, reasons, translated

pytestmark = pytest.mark.version_independent


@pytest.mark.parametrize(
    ("text", "answer", "expected"),
    [
        ("I think @anna is right.", "Ich denke,[1] hat recht.", "Ich denke, @anna hat recht."),
        ("I think @anna is right.", "Ich denke, [1] hat recht.", "Ich denke, @anna hat recht."),
        ("@anna is right, I think.", "Ich denke,[1] hat recht.", "Ich denke, @anna hat recht."),
        ("Ask {a} (the boss).", "Frag[1](den Chef).", "Frag {a} (den Chef)."),
        ('Say "no" to {a} now.', 'Sag "nein"[1].', 'Sag "nein" {a}.'),
        ("Ask {a} for it.", 'Frag "[1]" danach.', 'Frag "{a}" danach.'),
        ("Ask for {a} now.", "Frag ([1]) jetzt.", "Frag ({a}) jetzt."),
        ("Photo of {a}", "Photo d'[1]", "Photo d'{a}"),
        ("At port:{a} now", "An Port: [1] jetzt", "An Port:{a} jetzt"),
    ],
    ids=range(9),
)
def test_the_space_beside_a_span(fake, answer_with, text, answer, expected):
    answer_with(lambda _: answer)
    assert translated(fake, text) == expected


@pytest.mark.parametrize(
    "marked",
    [
        "My ⟦:dog:⟧ is asleep.",
        "Good work ⟦:+1::skin-tone-2: :heavy_check_mark:⟧",
        "⟦:warning:⟧ Be there at 10:30:15, and note: this: too",
    ],
    ids=range(3),
)
def test_short_codes(cipher, marked):
    check_kept(cipher, marked)


@pytest.mark.parametrize("text", ["JAWS", "CDC", "AIDS", "UNESCO", "R&D", "JAWS 2", "NASA, ESA"])
def test_an_acronym_stays(cipher, text):
    assert (translated(cipher, text), reasons(cipher, text)) == (text, [])


@pytest.mark.parametrize("text", ["WARNING", "SAVE", "ON/OFF", "FAMILY", "JUMP!", "BIG JAWS"])
def test_a_word_in_capitals_is_translated(cipher, text):
    assert translated(cipher, text) == enciphered(text)


@pytest.mark.parametrize(
    ("text", "read"),
    [
        ("So he rides 20*.5=<<20*.5=10>>10 miles", "So he rides [1] miles"),
        ("So x = (6k ± √((6k)^2 - 4(9k^2))) / 2 holds.", "So [1] holds."),
        ("It is $2.50*4=$<<2.5*4=10>>10 a day.", "It is [1] a day."),
        ("He has 3 x 1.5 = 4.5 cups (or 9/2 = 4.5 in all).", "He has [1] cups (or [2] in all)."),
        ("If (a+b)*c*(d-1) > 0, then E = mc^2.", "If [1], then [2]."),
        ("Let f(x, y) = sin x + 2xy and take 2x - 0.5 off.", "Let [1] and take [2] off."),
        ("The cost = 1.5 + {fee} + 2 euros", "The cost = [1] euros"),
        ("We saw it (p < 0.05) twice.", "We saw it [1] twice."),
        *(
            (text, text)
            for text in (
                "They won 6-4, 7-6 (7-5) on 1/2/2020, in a 4-3-3.",
                "Call +44 20 7946 0000 if you are 18+ and know C++.",
                "Two rooms = a bargain, at 5 km/h and 24/7.",
            )
        ),
    ],
    ids=range(11),
)
def test_the_model_sees_no_formula(fake, answer_with, text, read):
    asked = answer_with(str)
    assert (translated(fake, text), asked[0]) == (text, read)


@pytest.mark.parametrize(
    ("source", "output", "is_changed"),
    [
        ("It is (nearly) new", "Es ist (fast neu", True),
        ("It is (nearly) new", "Es ist )fast( neu", True),
        ("It is (nearly) new", "Es ist fast neu", False),
        ("It is (nearly) new", "\uff08几乎\uff09是新的", False),
        ("cost = price * count", "Kosten = Preis Anzahl", True),
        ("cost = (price + tax)", "Kosten = Preis + Steuer", True),
        ("price + tax", "Preis - Steuer", True),
        ("for ages 18+", "ab 18", False),
    ],
    ids=range(8),
)
def test_brackets_and_operators_are_checked(source, output, is_changed):
    assert changes_a_symbol(source, output) is is_changed


def test_a_lost_bracket_is_flagged(fake, answer_with):
    answer_with(lambda _: "Es ist (fast neu.")
    assert reasons(fake, "It is (nearly) new.") == ["changed_symbol"]


@pytest.mark.parametrize(
    "marked",
    [
        "⟦import math\n\ndef area(radius):\n    return math.pi * radius ** 2⟧",
        "⟦SELECT name\nFROM shops\nGROUP BY name;⟧",
        "Try this:\n⟦select name, town\nfrom shops\nwhere size > 3;⟧\nIt lists the shops.",
        "Why does this fail?\n\n⟦for item in items:\n    print(item)⟧\n\nthanks",
        "Fix this query: ⟦SELECT name FROM shops⟧",
        '⟦def go():\n    """Goes home.\n\n    It is.\n    """\n    pass⟧\n\n# Notes\nIt works.',
        "⟦// Add them up\nfunction sum(list) {\nlet total = 0;\nreturn total;\n}⟧\nThat is all.",
        '⟦public class Main {\n  String name = "It is me";\n}⟧',
        "⟦#include <stdio.h>\nint main() {\n  return 0;\n}⟧",
        "⟦body {\n  color: red;\n}⟧",
        "Run it:\n⟦pip install requests\ngit commit -m done⟧\nThen wait.",
        "for example:\n⟦names = load_names(path)\nprint(names)⟧",
        'Call ⟦os.path.join(home, name)⟧ or ⟦print("the end")⟧ on the file(s).',
        "⟦if ready:\n    start(engine)\nelse:\n    wait⟧",
        "⟦SELECT name\nFROM shops⟧\nthanks",
        'It gives\n⟦{\n  "name": "Ann",\n  "age": 3\n}⟧',
        "new ⟦{item_count}⟧ items",
        "⟦{'name': 'red house', 'owner': {'city': 'old town', 'age': None}}⟧",
        'It sends\n⟦{"name": "search", "arguments": {"query": "the best food in town"}}⟧',
        "⟦FROM python:3.11\nWORKDIR /app\nCOPY . .\nRUN make install⟧\nIs that right?",
        "⟦name: build\non:\n  push:\n    branches: [main]\njobs:\n  test:\n    run: make test⟧",
        "⟦class Dog\n  def bark\n    puts 'woof'\n  end\nend⟧",
        "⟦cd build\nmake install⟧",
        "⟦systemctl restart nginx⟧",
        "⟦git push origin main⟧",
        '⟦=IF(A1>10, "high", "low")⟧',
        "Return true if ⟦nums[i]⟧ is there.",
        "Welcome, ⟦<%= name %>⟧! ⟦<% if user %>⟧Go on.",
        "The point ⟦(1.5, 2.5)⟧ is on the line.",
    ],
    ids=range(29),
)
def test_code_without_a_fence(cipher, marked):
    check_kept(cipher, marked)


@pytest.mark.parametrize(
    "text",
    [
        "SELECT A FILE FROM THE LIST",
        "Select one from the list;",
        "select items from stock",
        "import duties\nexport taxes\nreturn policy",
        "weight(kg)",
        "Speed = distance / time",
        "greeting = Hello world",
        "if you can, call me;\n\nwhile it lasts;",
        "git is great",
        "note: bring food;",
        "class size:\n    twenty pupils",
        "use C++",
        "if user is missing",
        "sudo is not for everyone",
        "make tea",
        "Note: see page(s) 4-5.",
        "ADD a pinch of salt",
    ],
    ids=range(17),
)
def test_prose_that_looks_like_code(cipher, text):
    assert translated(cipher, text) == enciphered(text)


@pytest.mark.parametrize("unit", ["(", "a.", "a(", "1+", ":a", "a ", '"\\', "select\n", "a[", "<<"])
def test_a_long_line_takes_linear_time(unit):
    text, start = unit * 5000 + "(=", time.process_time()
    for find in calls, short_codes:
        list(find(text, 0, len(text)))
    with_formulas(with_bare_code([], text), text)
    assert time.process_time() - start < 3


def test_code_in_a_workbooks_cell(cipher, tmp_path):
    book, code = openpyxl.Workbook(), "SELECT name\nFROM shops\nGROUP BY name;"
    book.active.append(["Try it", code])
    book.save(tmp_path / "a.xlsx")
    translate_file(cipher, tmp_path / "a.xlsx", tmp_path / "b.xlsx")
    assert list(openpyxl.load_workbook(tmp_path / "b.xlsx").active.values) == [("Gel vg", code)]
