"""Marian's tags and scripts."""

import pytest

from accel_pipelines import pipeline
from accel_pipelines.languages.codes import fitting, plain_codes


@pytest.mark.parametrize("code", ["ro", "ro-RO", "Romanian"])
def test_a_current_code_wins_over_a_withdrawn_one(code):
    assert fitting(code, [">>mol<<", ">>ron<<"]) == [">>ron<<"]
    assert fitting(code, [">>mol<<", ">>fra<<"]) == [">>mol<<"]


def test_a_withdrawn_code_can_still_be_named():
    assert fitting("mol", [">>mol<<", ">>ron<<"]) == [">>mol<<"]
    assert plain_codes([">>mol<<", ">>ron<<"]) == ["mol", "ro"]


def test_a_script_that_the_model_cannot_be_told_draws_a_warning(folder_of):
    with pytest.warns(UserWarning, match="cannot be told a script"):
        pipeline("translation", folder_of("marian"), tgt_lang="de-Cyrl")
