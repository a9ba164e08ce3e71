"""People's translations as a model's queries and outputs."""

import random

import pytest

from accel_pipelines.evaluation.contenders import translations
from accel_pipelines.evaluation.references import TextPair
from accel_pipelines.providers.named import from_call
from accel_pipelines.translate.glossary import Glossary
from accel_pipelines.translate.interfaces import TextOptions
from accel_pipelines.translate.protect.tags import Syntax
from accel_pipelines.translate.translator import Translator
from tests.fake import FakeModel

pytestmark = pytest.mark.version_independent


def translator_on(model):
    return Translator(*from_call(model, {}, False), TextOptions({None: Glossary({})}))


def examples(source, translation, syntax=Syntax.GUESSED, aligns=False):
    return translator_on(FakeModel(aligns=aligns)).router.sole.examples(source, translation, syntax)


@pytest.mark.parametrize(
    ("source", "translation", "expected"),
    [
        (
            "1. Go home. Rest.",
            "1. Geh heim. Ruh aus.",
            [("Go home.", "Geh heim."), ("Rest.", "Ruh aus.")],
        ),
        ("Go home. Rest.", "Geh heim und ruh aus.", [("Go home. Rest.", "Geh heim und ruh aus.")]),
        (
            "Copy {a} to {ab}",
            "Nach {ab} von {a} kopieren",
            [("Copy [1] to [2]", "Nach [2] von [1] kopieren")],
        ),
        ("Salt &amp; oil", "Salz &amp; Öl", [("Salt & oil", "Salz & Öl")]),
        ("See a.example.com now", "Siehe b.example.com jetzt", [None]),
        ("Copy %s to %d now", "Nach %d von %s kopieren", [None]),
        ("THE LOUD SIGN", "DAS LAUTE SCHILD", [None]),
        ("The house", "Das hłaus", [None]),
    ],
)
def test_a_pair_is_split_and_masked(source, translation, expected):
    assert examples(source, translation) == expected


def test_a_documents_tags_are_left_out_only_where_attention_places_them():
    pair = "Click <g1>here</g1> for <x2/> now", "Jetzt <g1>hier</g1> für <x2/> klicken"
    assert examples(*pair, Syntax.PROSE, aligns=True) == [
        ("Click here for [1] now", "Jetzt hier für [1] klicken")
    ]
    [(_, output)] = examples(*pair, Syntax.PROSE)
    assert output == "Jetzt [1] hier [2] für [3] klicken"


@pytest.mark.parametrize("seed", range(30))
def test_a_model_that_has_learnt_them_gives_the_translation(seed, fake, answer_with):
    generator = random.Random(seed)
    spans = ["{name}", "{count}", "`code`", "https://example.com/a", "%(user)s", "me@example.com"]

    def sentence(words, own):
        parts = [generator.choice(words).title()]
        for span in generator.sample(own, len(own)):
            parts += [span, generator.choice(words)]
        return " ".join([*parts, *generator.choices(words, k=3)]) + "."

    groups = [
        generator.sample(spans, generator.randint(0, 3)) for _ in range(generator.randint(1, 3))
    ]
    source, translation = (
        " ".join(sentence(words.split(), own) for own in groups)
        for words in ("river stone light garden window", "fluss stein licht garten fenster")
    )
    learnt = dict(examples(source, translation))
    asked = answer_with(lambda query: learnt.get(query, ""))
    [found] = translations(translator_on(fake), [TextPair(source, translation)], "de")
    assert found.text == translation and asked[: len(learnt)] == list(learnt)
