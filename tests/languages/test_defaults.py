"""The table of default models, and what is chosen from it."""

import pytest

from accel_pipelines.languages import defaults
from accel_pipelines.languages.codes import written_form
from accel_pipelines.languages.defaults import candidates, check_quality, default_hops

pytestmark = [pytest.mark.version_independent, pytest.mark.usefixtures("new_transformers")]


@pytest.mark.parametrize(
    ("source", "target", "models"),
    [
        ("en", "de-CH", ["opus-mt-en-de"]),
        ("fr", "de", ["opus-mt-fr-de"]),
        ("ja", "pt-BR", ["opus-mt-ja-en", "opus-mt-tc-big-en-pt"]),
        ("de", "sw", ["opus-mt-de-en", "m2m100_418M"]),
        ("sw", "nb", ["m2m100_418M"]),
        ("en", "ga", ["opus-mt-en-ga"]),
        ("ar", "en", ["opus-mt-ar-en"]),
        ("en", "hi", ["m2m100_418M"]),
        ("hi", "en", ["m2m100_418M"]),
        ("en", "ja", ["m2m100_418M"]),
        ("ka", "en", ["m2m100_1.2B"]),
        ("en", "zh-TW", ["opus-mt-en-zh"]),
        ("de", "sr-Latn", ["opus-mt-de-en", "m2m100_418M"]),
        ("ro", "cy", ["opus-mt-roa-en", "opus-mt-en-CELTIC"]),
    ],
)
def test_the_choice(source, target, models):
    hops = default_hops(source, target)
    assert [hop.model.split("/")[1] for hop in hops] == models
    assert (hops[0].source, hops[-1].target) == (source, target)


@pytest.mark.parametrize("target", ["kn", "gu", "am", "ka", "so", "hi-Latn"])
def test_a_pair_without_a_good_model_is_refused(target):
    with pytest.raises(ValueError, match=rf"No default model .*{target}.*madlad400"):
        default_hops("de", target)


def test_the_next_choice_may_be_larger_or_go_through_english():
    [hop] = default_hops("en", "hi", broken={"facebook/m2m100_418M"})
    assert hop.model == "facebook/m2m100_1.2B"
    hops = default_hops("fr", "de", broken={"Helsinki-NLP/opus-mt-fr-de"})
    assert [hop.target for hop in hops] == ["en", "de"]


def test_every_candidate_can_be_reached_and_announced():
    for pair, listed in candidates().items():
        assert tuple(map(written_form, pair)) == pair
        for each in listed:
            assert each.licence and each.megabytes and len(each.revision or 40 * "0") == 40
            assert each.chrf is None or 1 < each.chrf < 100


def test_a_model_without_a_score_is_not_chosen():
    with pytest.raises(ValueError, match=r"m2m100_418M has en to or, but no published score"):
        default_hops("en", "or")


INDEX, HY = "IndexTeam/Index-Translate-2B", "tencent/Hy-MT2-1.8B"


def best(source, target, **more):
    return [hop.model for hop in default_hops(source, target, quality="best", **more)]


@pytest.mark.parametrize(
    ("source", "target", "models"),
    [
        ("en", "de-CH", [INDEX]),
        ("ja", "kn", [INDEX]),
        ("no", "sr-Latn", [INDEX]),
        ("de", "zh-TW", [HY]),
        ("zh-Hant", "fil", [HY]),
        ("zh-Hant", "sv", [HY, INDEX]),
    ],
)
def test_the_best_choice(source, target, models):
    assert best(source, target) == models


def test_the_best_never_gives_way_to_a_small_model():
    with pytest.raises(ValueError, match=r"no model for en to sv, since .*'standard' takes Hels"):
        best("en", "sv", broken={INDEX})
    with pytest.raises(ValueError, match=r"no model for ln to en\. "):
        best("ln", "de")
    with pytest.raises(ValueError, match="no model for en to kk"):  # Hy-MT2's is not Cyrillic.
        best("en", "kk", broken={INDEX})


def test_an_old_transformers_passes_over_a_model_and_says_so(monkeypatch):
    monkeypatch.setattr(defaults, "transformers_version", lambda: "4.57.6")
    with pytest.warns(UserWarning, match=f"{INDEX} needs transformers 5.2 or later"):
        check_quality("best", has_model=False)
    assert best("en", "de") == [HY]
    with pytest.raises(ValueError, match=r"to sv, since .* needs transformers 5\.2"):
        best("en", "sv")
    monkeypatch.setattr(defaults, "transformers_version", lambda: "5.10.0.dev0")
    assert best("en", "de") == [INDEX]
