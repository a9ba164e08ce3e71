"""Which pairs are learnt, and in which batches."""

import math
import random
from collections import Counter

import pytest

from accel_pipelines import adapt
from accel_pipelines.adaptation.cleaning import SortedPairs
from accel_pipelines.adaptation.training_set import epochs_of, training_set
from accel_pipelines.evaluation.references import TextPair
from accel_pipelines.translate.on_engine.sentence_model import ForcedTokens
from tests import tiny

pytestmark = pytest.mark.version_independent
ENGLISH = "The order has left our warehouse, and will reach you within two days."
GERMAN = "Die Bestellung hat unser Lager verlassen und kommt in zwei Tagen bei Ihnen an."


def test_unsound_pairs_are_counted_and_left_out():
    pairs = [
        (ENGLISH, "Veraltet, aber lang genug, um als eine Übersetzung davon zu gelten."),
        (ENGLISH, GERMAN),
        ("Open the file", "open the file."),
        ("Yes", GERMAN),
        (
            f"Well. {ENGLISH}",
            "La commande a quitté notre entrepôt et vous parviendra sous deux jours.",
        ),
    ]
    left_out = Counter()
    kept = SortedPairs([TextPair(*each) for each in pairs], ("en", "de"), left_out).rest(math.inf)
    assert kept == [TextPair(ENGLISH, GERMAN)]
    assert left_out == dict.fromkeys(
        ["repeated", "untranslated", "strange_length", "other_language"], 1
    )


@pytest.mark.parametrize("seed", range(5))
def test_no_held_back_text_is_nearly_learnt_and_every_pair_is_accounted_for(seed):
    generator, forms = random.Random(seed), [str.title, "{}!".format, "{} 12".format, str]
    sources = [generator.choice(forms)(each) for each in tiny.sentences(500, seed, longest=2)]
    left_out = Counter()
    pairs = SortedPairs(
        [TextPair(each, each[::-1] + "x") for each in sources], (None, None), left_out
    )
    held_back, learnt = pairs.hold_back(), pairs.rest(generator.choice([50, math.inf]))
    ours, theirs = ({p.source.lower().strip("! 12") for p in own} for own in (held_back, learnt))
    assert len(ours) == len(held_back) == 30 and not ours & theirs
    assert len(held_back) + len(learnt) + left_out.total() == 500


def test_the_models_own_words_stay_in_the_softmax_and_show_a_misaligned_pair(t5_small):
    model = t5_small._sentence_model({})
    examples = [(ENGLISH, GERMAN)] * 3 + [
        ("Table of contents", "Inhalt"),
        (ENGLISH, "Zwölf Boxkämpfer."),
    ]
    own, left_out = [GERMAN] * 3 + ["Inhaltsplan", GERMAN], Counter()
    found = training_set(examples, model, own, left_out)
    assert len(found.examples) == 4 and +left_out == {"misaligned": 1}
    assert {*model.tokens("Inhaltsplan"), *model.tokens(GERMAN), 1} <= {*found.vocabulary}


@pytest.mark.parametrize("count", [1, 40, 3000])
def test_an_epoch_has_each_example_once_with_little_padding(count):
    generator = random.Random(count)
    lengths = [generator.randint(3, 60) for _ in range(count)]
    examples = [
        ForcedTokens([at] * n, [0], [1] * (n + generator.randint(0, 5)))
        for at, n in enumerate(lengths)
    ]
    for epoch in (epochs := epochs_of(examples)):
        assert sorted(each for batch in epoch for each in batch) == examples
    padded = sum(len(batch) * max(len(each.source) for each in batch) for batch in epochs[0])
    assert count < 3000 or padded < 1.1 * sum(lengths)


def test_texts_in_the_folders_place_are_named():
    with pytest.raises(TypeError, match="folder as its second argument"):
        adapt("any", ["Hello."], ["Hallo."])
