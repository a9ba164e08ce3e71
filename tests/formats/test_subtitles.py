"""SRT and WebVTT."""

import random
import re

import pytest

from accel_pipelines import BadRowError, translate_file
from accel_pipelines.memory.update.output_version import OutputVersion
from tests.cipher import enciphered

pytestmark = pytest.mark.version_independent
SRT = """\
7
00:00:01,000 --> 00:00:02,000 X1:10 X2:20
{\\an8}<i>We walked to the</i>
<i>river and then,</i>

8
00:00:02,100 --> 00:00:04,000
much later, went home.

10
00:00:09,000 --> 00:00:10,000
- Who is <b>there</b>
- Me.
"""
VTT = """\
WEBVTT - A film
Kind: captions

STYLE
::cue { color: red }

NOTE Leave this
alone.

opening
00:01.000 --> 00:02.000 align:start line:0
<v Ann>Fish &amp; chips.

00:03.000 --> 00:04.000
<c.loud>Go</c> home.
"""


@pytest.fixture
def through(fake, tmp_path):
    def through(name, content, **options):
        (tmp_path / name).write_bytes(content.encode())
        translate_file(fake, tmp_path / name, tmp_path / f"de.{name}", overwrite=True, **options)
        return (tmp_path / f"de.{name}").read_bytes().decode()

    return through


def with_words_enciphered(text, *phrases):
    return re.sub("|".join(phrases), lambda found: enciphered(found[0]), text)


@pytest.mark.parametrize(("mark", "ending"), [("", "\n"), ("\ufeff", "\r\n")])
def test_a_sentence_is_translated_whole_and_spread_back(through, answer_with, mark, ending):
    asked = answer_with(enciphered)
    expected = with_words_enciphered(
        SRT, "We .* the", "river .*,", "much.*", "Who is", "there", "Me"
    )
    assert through("a.srt", mark + SRT.replace("\n", ending)) == mark + expected.replace(
        "\n", ending
    )
    assert asked == [
        "We walked to the river and then, much later, went home.",
        "Who is [1] there [2]",
        "Me.",
    ]


def test_webvtt_keeps_all_but_its_text(through, answer_with):
    answer_with(enciphered)
    assert through("a.vtt", VTT) == with_words_enciphered(VTT, "Fish", "chips", "Go", "home")


def test_any_translation_leaves_every_cue_with_text(through, answer_with):
    generator = random.Random(0)
    answer_with(lambda text: " ".join(["Wort"] * generator.randint(1, 12)))
    for _ in range(40):
        heads = [f"{n}\n00:00:{n:02},000 --> 00:00:{n:02},900\n" for n in range(1, 13)]
        lines = ["so far\n", "It ends.\n", "<i>and on</i>\n", "- you\n"]
        cues = [head + "".join(generator.choices(lines, k=2)) for head in heads]
        output = through("a.srt", "\n".join(cues))
        for head, cue, own in zip(heads, cues, output.split("\n\n"), strict=True):
            assert own.startswith(head) and "Wort" in own
            assert re.findall("</?i>", own) == re.findall("</?i>", cue)


def test_an_unseen_mark_before_the_times(through, answer_with):
    answer_with(enciphered)
    marked = SRT.replace("00:00:02,100", "\u200f00:00:02,100")
    assert through("a.srt", marked).replace("\u200f", "") == through("a.srt", SRT)


@pytest.mark.parametrize("times", ["00:00:9.0.0 -->", "00: 00: 09,000 -->", "00:00:09,000"])
def test_unreadable_times_are_a_bad_row(through, answer_with, times):
    answer_with(enciphered)
    broken = SRT.replace("00:00:09,000 -->", times)
    with pytest.raises(BadRowError, match="Line 10"):
        through("a.srt", broken)
    output = through("a.srt", broken, skip_bad=True)
    assert "evire" in output and output.endswith(broken[broken.index("10\n00") :])


def timed(*texts, comma="."):
    """Cues that follow each other without a pause."""
    times = [f"00:00:{second:02}{comma}000" for second in range(len(texts) + 1)]
    return "".join(f"{times[n]} --> {times[n + 1]}\n{text}\n\n" for n, text in enumerate(texts))


def texts_of(subtitles):
    return [cue.split("\n")[1:] for cue in subtitles.split("\n\n") if "-->" in cue]


@pytest.mark.parametrize("rows", [2, 3])
def test_a_repeated_line_reads_the_same_in_each_cue(through, answer_with, rows):
    asked = answer_with(enciphered)
    lines = [f"so we {letter * 4} go" for letter in "abcdefghijklmnopqrst"]
    windows = [lines[max(end - rows, 0) : end] for end in range(1, len(lines) + 1)]
    output = through("a.srt", timed(*map("\n".join, windows), comma=","))
    assert texts_of(output) == [list(map(enciphered, window)) for window in windows]
    assert " ".join(asked) == " ".join(lines) and len(asked) == 3


@pytest.mark.parametrize(
    "texts",
    [
        ["We", "We walked", "We walked home.", "We walked home.\nSo."],
        ["We <u>walked</u> home.\nSo.", "<u>We</u> walked home.\nSo."],
        ["We walked home.", "<u>We</u> walked home.", "We walked <u>home.</u>", "So."],
    ],
    ids=["growing", "highlighted", "plain first"],
)
def test_a_line_that_grows_or_is_highlighted_is_translated_once(through, answer_with, texts):
    asked = answer_with(enciphered)
    output = through("a.vtt", timed(*texts))
    assert output == with_words_enciphered(timed(*texts), "We", "walked", "home", "So")
    assert [" ".join(re.sub(r"\[\d]", "", each).split()) for each in asked] == [
        "We walked home.",
        "So.",
    ]


WORD_TIMES = timed(
    " \nwe<00:00:00.200><c> walked</c><00:00:00.400><c> to</c><00:00:00.600><c> the</c>",
    "we walked to the\n ",
    "we walked to the\nriver <00:00:02.300>and <00:00:02.600>back",
)


def test_two_word_times_are_no_cues_times(through, answer_with):
    answer_with(enciphered)
    content = timed("<00:00:00.200> <00:00:00.400>Go on.")
    assert through("a.vtt", content) == enciphered(content)


def test_word_times_stay_and_the_model_reads_the_sentence(through, answer_with):
    asked = answer_with(enciphered)
    words = "we", "walked", "to", "the", "river", "and", "back"
    assert through("a.vtt", WORD_TIMES) == with_words_enciphered(WORD_TIMES, *words)
    assert asked == [" ".join(words)]


@pytest.mark.parametrize("count", [1, 2, 3, 5, 12])
def test_word_times_stay_whatever_the_number_of_words(through, answer_with, count):
    words = [f"Wort{'e' * n}" for n in range(count)]
    answer_with(lambda _: " ".join(words))
    output = through("a.vtt", WORD_TIMES)
    for cue, own in zip(WORD_TIMES.split("\n\n"), output.split("\n\n"), strict=True):
        assert re.findall("<.*?>", own) == re.findall("<.*?>", cue)
    assert re.sub("<.*?>", "", output.split("\n\n")[2]).split()[3:] == words


@pytest.mark.parametrize("name", ["a.srt", "a.vtt"])
@pytest.mark.parametrize(
    "text",
    ["10:30 -> we leave here.", "Plan:\n10:30 -> 11:00 lunch", "At\n10\n10:30:15 -> we go."],
)
def test_a_time_with_an_arrow_in_a_cues_text(through, answer_with, name, text):
    answer_with(enciphered)
    content = timed(text, "So.", comma="," if name == "a.srt" else ".")
    assert through(name, content) == enciphered(content)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.srt", "1\n00:00:01 --> 00:00:02\n{}\n\n2\n0:00:02 --> 0:00:04,5\n{}\n"),
        ("a.vtt", "WEBVTT\n\n00:01 --> 00:02\n{}\n\nlast\n00:02 --> 00:04 line:0\n{}\n"),
        ("a.vtt", "WEBVTT\n\nNOTE\n10:30 -> check\n\n00:01 --> 00:02\n{}\n\n00:02 --> 00:04\n{}\n"),
    ],
)
def test_times_without_milliseconds(through, answer_with, name, content):
    asked = answer_with(enciphered)
    assert through(name, content.format("We went", "home.")) == content.format("Jr jrag", "ubzr.")
    assert asked == ["We went home."]


def test_webvtt_is_escaped_and_srt_is_not(through, answer_with):
    answer_with(lambda _: "A & B < C <i> --> D &amp; E")
    assert "\nA &amp; B &lt; C &lt;i> --&gt; D &amp; E\n" in through("a.vtt", timed("Go on."))
    assert "\nA & B < C <i> --> D" in through("a.srt", timed("Go on.", comma=","))


def test_webvtts_entities_are_read(through, answer_with):
    asked = answer_with(enciphered)
    content = timed("&lrm;It&#39;s &quot;so.&quot;", "&gt;&gt; Q&amp;A &gt; it")
    assert through("a.vtt", content) == with_words_enciphered(
        content, "It", "s ", "so", "Q", "A", "it"
    )
    assert asked == ['It\'s "so."', "Q&A > it"]


def test_a_cue_of_very_many_lines(through, answer_with):
    """Comparing each line with each place or tag would take many minutes."""
    answer_with(enciphered)
    content = timed("\n".join(["go <b>on</b> so,", "it", "so", "it"] * 5000))
    assert through("a.vtt", content) == with_words_enciphered(content, "go", "on", "so", "it")


SQUARE = "{\\p1}m 0 0 l 10 0 10 10{\\p0}"
EVENT = "[Script Info]\n[Events]\nDialogue: 0,0:00:01.00,0:00:03.00,Sign,,0,0,0,,{}\n"


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (f"{SQUARE}Open now", f"{SQUARE}Bcra abj"),
        (f"Press {SQUARE} to open\\Nthe door", f"Cerff {SQUARE} gb bcra\\Ngur qbbe"),
        (f"{SQUARE}\\NOpen{SQUARE}", f"{SQUARE}\\NBcra{SQUARE}"),
        ("Open{\\c&H00&\\p4}m 0 0 {\\b1}l 5 5", "Bcra{\\c&H00&\\p4}m 0 0 {\\b1}l 5 5"),
        ("{box\\p1}m 0 0 l 5 5{\\p0}Open", "{\\p0}{box\\p1}m 0 0 l 5 5{\\p0}Bcra"),
        ("{\\p1\\p0\\pos(1,2)}Open", "{\\p1\\p0\\pos(1,2)}Bcra"),
        (f"{{a note}}{SQUARE}\\N\\h", f"{{a note}}{SQUARE}\\N\\h"),
    ],
)
def test_the_text_beside_a_drawing_is_translated(source, expected, cipher, tmp_path):
    (tmp_path / "a.ass").write_text(EVENT.format(source))
    translate_file(cipher, tmp_path / "a.ass", tmp_path / "b.ass", max_line_length=20)
    assert (tmp_path / "b.ass").read_text() == EVENT.format(expected)


def test_an_edit_beside_a_drawing_is_kept(cipher, tmp_path):
    source, output = tmp_path / "a.ass", tmp_path / "b.ass"
    source.write_text(EVENT.format(f"Press {SQUARE} now."))
    translate_file(cipher, source, output, memory=tmp_path / "memory", update=True)
    output.write_text(edited := EVENT.format(f"Jetzt {SQUARE} drücken."))
    report = translate_file(cipher, source, output, memory=tmp_path / "memory", update=True)
    assert report.edits == 1 and output.read_text() == edited


def test_an_output_whose_record_has_no_row_for_a_drawings_line(cipher, tmp_path, monkeypatch):
    source, output, memory = tmp_path / "a.ass", tmp_path / "b.ass", tmp_path / "memory"
    source.write_text(EVENT.format("Hello."))
    save = OutputVersion.save

    def save_as_before(version, memory):
        version.facts["output"].pop("revision", None)
        save(version, memory)

    with monkeypatch.context() as patch:
        patch.setattr(OutputVersion, "save", save_as_before)
        translate_file(cipher, source, output, memory=memory, update=True)
    sign = f"Dialogue: 0,0:00:05.00,0:00:06.00,Sign,,0,0,0,,{SQUARE}"
    source.write_text(f"{EVENT.format('Hello.')}{sign}Open\n")
    output.write_text(f"{EVENT.format('Hallo.')}{sign}Open\n")
    with pytest.warns(UserWarning, match="beyond its translations"):
        translate_file(cipher, source, output, memory=memory, update=True)
    assert output.read_text() == f"{EVENT.format('Hallo.')}{sign}Bcra\n"
