"""What `translate_texts` takes."""

import itertools

import pytest

from accel_pipelines import translate_texts

pytestmark = pytest.mark.version_independent


def test_an_endless_input_is_read_lazily(cipher):
    for endless in (f"Item {n}" for n in itertools.count()), itertools.repeat("Item 0"):
        assert next(translate_texts(cipher, endless)) == "Vgrz 0"


@pytest.mark.parametrize(
    ("texts", "options", "message"),
    [
        ("One text", {}, "in a list"),
        (["a", 7], {}, "index 1"),
        (["a" * 1_000_001], {}, "1,000,000 characters"),
        (["a"], {"num_beams": 2}, "Only a pipeline or a model's name takes num_beams"),
        (["a"], {"tgt_lang": "ja"}, "ja"),
    ],
    ids=range(5),
)
def test_bad_input(cipher, texts, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        list(translate_texts(cipher, texts, **options))
