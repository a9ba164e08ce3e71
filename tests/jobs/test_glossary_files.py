"""Glossaries, as people save them."""

import pytest

from accel_pipelines import translate_texts

pytestmark = pytest.mark.version_independent


@pytest.mark.parametrize(
    "content",
    [
        "cart,Korb\nApple\n",
        "English,German\ncart,Korb\nApple\n",
        "cart;Korb\nApple\nA, B, C;A, B\nx,y,z",
        "\ufeffSource;Target\r\n\r\ncart; Korb\r\nApple;\r\n",
        "en\tde\ncart\tKorb\nApple\tApple",
        'Our terms,,\nnote,translation,term\n"a, b",Korb,cart\n,,Apple\n',
    ],
    ids=range(6),
)
def test_glossary_files(cipher, content, tmp_path):
    (file := tmp_path / "terms.csv").write_bytes(content.encode())
    assert list(translate_texts(cipher, ["en English Apple cart"], glossary=file)) == [
        "ra Ratyvfu Apple Korb"
    ]


def test_a_glossary_as_excel_saves_unicode_text(cipher, tmp_path):
    (file := tmp_path / "terms.txt").write_bytes("cart\tKörbchen\r\n".encode("utf-16"))
    assert list(translate_texts(cipher, ["far cart"], glossary=file)) == ["sne Körbchen"]


def test_a_glossary_that_contradicts_itself(cipher, tmp_path):
    (file := tmp_path / "terms.csv").write_text("cart,Korb\ncart,Wagen\n")
    with pytest.raises(ValueError, match=r"Line 2 .* second translation"):
        translate_texts(cipher, ["cart"], glossary=file)
