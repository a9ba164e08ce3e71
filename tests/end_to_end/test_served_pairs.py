"""The pairs that a server finds in real checkpoints."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from accel_pipelines import pipeline
from accel_pipelines.common.tasks import ANY_PAIR
from accel_pipelines.languages import defaults
from accel_pipelines.languages.defaults import Candidate
from accel_pipelines.providers.opening import NamedModel

pytestmark = [pytest.mark.version_independent, pytest.mark.filterwarnings("ignore:This model does")]


@pytest.fixture
def pairs_of(folder_of):
    from accel_pipelines.server.pairs import NamedModels

    def pairs_of(*families, sources=(), targets=()):
        pipelines = {each: NamedModel(folder_of(each), {}) for each in families}
        return NamedModels(pipelines, sources, targets)

    return pairs_of


@pytest.mark.parametrize(
    ("family", "count", "some"),
    [
        ("t5", 2, "de fr"),
        ("marian", 1, "de"),
        ("marian_multi", 3, "fr es pt"),
        ("mbart50", 51, "de zh pt"),
        ("m2m100", 99, "de ast ceb"),
        ("nllb", 5, "de zh zh-Hant"),
        ("madlad", 5, "zh zh-Hant fr fr-CA"),
        ("llama", 21, "de ja"),
    ],
)
def test_each_listed_target_is_one_that_the_model_takes(family, count, some, pairs_of):
    pairs = pairs_of(family)
    targets = pairs.targets_of("en")
    assert len(targets) == count and set(some.split()) <= set(targets)
    first, *others = (pairs.open(*pairs.hops("en", target)) for target in targets)
    assert all(each.conditioning != first.conditioning for each in others)


def test_the_pair_picks_the_first_model_that_has_it(pairs_of):
    pairs = pairs_of("marian", "nllb")
    assert [pairs.hops("en", each)[0].model for each in ("de", "fr")] == ["marian", "nllb"]
    assert pairs.resolved("en-GB", "zt") == ("en", "zh-Hant")
    assert pairs.resolved("zh-Hans", "deu_Latn") == ("zh", "de")
    with pytest.raises(ValueError, match="marian has only pairs that an earlier model has"):
        pairs_of("nllb", "marian")


def test_named_languages_narrow_the_pairs_or_supply_them(pairs_of):
    pairs = pairs_of("marian", "nllb", targets=["de"])
    assert pairs.targets == ["de"] and len(pairs.sources) == 5
    assert pairs_of("bart", sources=["en"], targets=["sw"]).first == ("en", "sw")
    with pytest.raises(ValueError, match="No model translates to 'ja'"):
        pairs_of("t5", targets=["de", "ja"])
    with pytest.raises(ValueError, match="bart has no pair"):
        pairs_of("bart")


def test_a_model_that_cannot_be_told_its_target_has_only_one(serve, folder_of):
    with pytest.raises(ValueError, match="told the same"):
        serve(pipeline(ANY_PAIR, folder_of("bart")), sources=["en"], targets=["de", "fr"])


@pytest.mark.filterwarnings("ignore:.*(broken output|only the script)")
def test_default_models_are_tried_out_and_scripts_converted(serve, folder_of, monkeypatch):
    from accel_pipelines.server.pairs import DefaultPairs

    broken, sound = Candidate(folder_of("marian"), 70), Candidate("google-t5/t5-small", 50)
    models = {("en", "de"): [sound, broken], ("en", "fr"): [broken]}
    models |= {("en", "zh"): [broken], ("zh", "en"): [broken]}
    monkeypatch.setattr(defaults, "candidates", lambda: models)
    client = serve(pairs=DefaultPairs({"num_beams": 1}, [], []))
    with ThreadPoolExecutor() as pool:  # Both meet the broken one.
        answers = pool.map(lambda to: client.translate("Good morning.", target=to), ["de", "de-CH"])
    assert [each["translatedText"] for each in answers] == ["Guten Morgen."] * 2
    status, found = client.send("/translate", {"q": "far", "source": "en", "target": "fr"})
    assert status == 400 and "gave broken output" in found["error"]
    assert client.translate("汉语", source="zh", target="zt")["translatedText"] == "漢語"
