"""Tags always nest as in their source."""

import random
import re

import numpy as np
import pytest

from accel_pipelines import import_memory
from accel_pipelines.languages.scripts import ALIGNED_WORD
from accel_pipelines.translate.placement.projection import Words, projected
from accel_pipelines.translate.protect.tags import (
    KINDS,
    TAG,
    names_in,
    repaired,
    span_of,
    without_tags,
)
from accel_pipelines.translate.protect.word_parts import narrowed

pytestmark = pytest.mark.version_independent


def test_a_persons_translation_that_lacks_a_tag_is_mended_and_flagged(translate, tmp_path):
    (tmp_path / "a.csv").write_text("en,de\nRun <x1/> <g2>now</g2>,Starte <x7/> <g2>jetzt</g2>\n")
    import_memory(tmp_path / "memory", tmp_path / "a.csv")
    output = translate("a.md", "Run `a` *now*", memory=tmp_path / "memory")
    assert output.read_text() == "Starte < x7/> *jetzt*`a`"
    assert translate.report.flags == {"lost_tags": 1}


def random_source(rng, numbers, depth=0):
    parts = []
    for _ in range(rng.randint(1, 4)):
        number, kind = next(numbers), rng.choice("wwwgm" if depth < 3 else "w")
        inner = random_source(rng, numbers, depth + 1) if kind == "g" else ""
        parts.append(
            {"w": "word", "m": f"word<m{number}/>", "g": f"<g{number}>{inner}</g{number}>"}[kind]
        )
    return " ".join(parts)


def words_of(text):
    return Words(text, [word.span() for word in ALIGNED_WORD.finditer(text)])


@pytest.mark.parametrize("seed", range(4))
def test_any_alignment_gives_the_sources_nesting(seed):
    rng, generator = random.Random(seed), np.random.default_rng(seed)
    for _ in range(100):
        source = random_source(rng, iter(range(1, 999)))
        places = [len(without_tags(source[: tag.start()])) for tag in TAG.finditer(source)]
        tags = [
            span_of(tag)._replace(start=at)
            for tag, at in zip(TAG.finditer(source), places, strict=True)
        ]
        words = words_of(without_tags(source))
        assert projected(tags, words, words, np.eye(len(words.ranges))) == source
        target = words_of(" ".join(["Wort"] * (len(words.ranges) + rng.randint(0, 3))))
        found = projected(
            tags, words, target, generator.random((len(target.ranges), len(words.ranges))) ** 9
        )
        if found is not None:
            assert without_tags(found) == target.text and names_in(found) == names_in(source)
            assert names_in(repaired(found, source)) == names_in(source)


def test_any_damage_to_the_tags_is_repaired():
    rng = random.Random(0)
    for _ in range(300):
        source = random_source(rng, iter(range(1, 999)))
        assert repaired(source, source) == source
        parts = re.split("(<.*?>)", source)
        text = repaired("".join(rng.choices(parts, k=len(parts))), source)
        assert re.findall(r"<m\d+/>", text) == re.findall(r"<m\d+/>", source)
        assert repaired(text, source) == text and len(
            set(tags := re.findall("<.*?>", text))
        ) == len(tags)
        while (fewer := re.sub(r"<(g\d+)>([^g]*)</\1>", r"\2", text)) != text:
            text = fewer
        assert "g" not in text


@pytest.mark.parametrize(
    ("source", "translation", "expected"),
    [
        ("<g1>“W</g1>e go”", "„Los, <g1>wir</g1>“", "<g1>„L</g1>os, wir“"),
        ("“<g1>W</g1>e go”", "„Los, <g1>wir</g1>“", "„<g1>L</g1>os, wir“"),
        ("<g1><g2>W</g2></g1>e", "E\u0301h <g1><g2>du</g2></g1>", "<g1><g2>E\u0301</g2></g1>h du"),
        ("<g1>W</g1>e <g2>go</g2>", "<g2>Los</g2> <g1>wir</g1>", "<g2><g1>L</g1>os</g2> wir"),
        ("<g1>W</g1>inter", "<g1>冬天</g1>", "<g1>冬</g1>天"),
        ("A <g1>F</g1>ile", "Eine <g1>Datei</g1>", "Eine <g1>D</g1>atei"),
        ("Go E<g1>x</g1>it", "Los <g1>Exitus</g1>", "Los E<g1>x</g1>itus"),
        ("Use La<g1>TeX</g1>", "Nimm <g1>LaTeX</g1>", "Nimm La<g1>TeX</g1>"),
        ("Old H<g1>OUSE</g1>", "Altes <g1>HAUS</g1>", "Altes H<g1>AUS</g1>"),
        ("Our 1<g1>st</g1> day", "Notre <g1>1er</g1> jour", "Notre 1<g1>er</g1> jour"),
        ("Two <g1>house</g1>s", "Zwei <g1>Häuser</g1>", "Zwei <g1>Häuser</g1>"),
        ("<g1>我</g1>很好", "Now <g1>I</g1> am well", "Now <g1>I</g1> am well"),
    ],
)  # fmt: skip
def test_markup_within_a_word(source, translation, expected):
    assert narrowed(translation, source) == expected


def test_narrowing_keeps_the_text_and_the_tags():
    rng = random.Random(0)

    def text(words, names):
        parts, opened, waiting = [], [], list(names)
        while waiting or opened:
            parts.append(rng.choice(words))
            if opened and (not waiting or rng.random() < 0.6):
                parts.append(f"</{opened.pop()}>")
            elif (name := waiting.pop()).startswith("g"):
                opened.append(name)
                parts.append(f"<{name}>")
            else:
                parts.append(f"<{name}/>")
        return "".join([*parts, rng.choice(words)])

    for _ in range(2000):
        names = rng.sample(["g1", "g2", "g3", "m4", "x5"], rng.randint(1, 5))
        source, translation = (text(["", "", "A", "bc", " ", "“", own], names) for own in "de")
        found = narrowed(translation + "f", source, ["g1"])
        assert without_tags(found) == without_tags(translation) + "f"
        assert names_in(found) == names_in(translation)
        assert repaired(found, source, KINDS) == found


def test_no_placeholder_cuts_a_word(translate, answer_with):
    asked = answer_with(lambda text: text.replace("Winter", "Der Winter"))
    output = translate("a.html", "<p><span>W</span>inter is co<wbr>ld.")
    assert "Winter" in asked[0] and "cold" in asked[0]
    assert output.read_text().startswith("<p><span>D</span>er Winter is cold")
