"""SRT and WebVTT."""

import random
import re

import pytest

from accel_pipelines import BadRowError, translate_file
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
def through(t5_small, tmp_path):
    def through(name, content, **options):
        (tmp_path / name).write_bytes(content.encode())
        translate_file(
            t5_small, tmp_path / name, tmp_path / f"de.{name}", overwrite=True, **options
        )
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
    with pytest.warns(UserWarning, match="stop early"), pytest.raises(BadRowError, match="Line 10"):
        through("a.srt", broken)
    output = through("a.srt", broken, skip_bad=True)
    assert "evire" in output and output.endswith(broken[broken.index("10\n00") :])
