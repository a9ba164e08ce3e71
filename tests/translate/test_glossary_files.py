"""Glossaries, as people save them."""

import pytest

from accel_pipelines import translate_texts
from accel_pipelines.formats.glossary import glossary_from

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
        "de,en\nKorb,cart\nApple\n",
        "German;English (US);Notes\nKorb;cart;not Wagen, ever\n;Apple;the firm\n",
        "Terms\nid,fr,note,en-GB,de_DE\n1,panier,x,cart,Korb\n2,,,Apple\n3,anglais,,English\n",
        "cart,Korb,not Wagen\nApple,,the firm\n",
        "it,es\ncart,Korb\nApple\n",
        "Term [en],Description [en],Term [de]\ncart,a thing,Korb\nApple,,\n",
        "Deutsch,Englisch\nKorb,cart\nApple\n",
    ],
    ids=range(13),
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


def with_glossary(pipe, file, text):
    [output] = translate_texts(pipe, [text], glossary=file)
    return output


def test_synonyms_in_a_glossary_that_is_read_backwards(cipher, tmp_path):
    (file := tmp_path / "terms.csv").write_text("de,en\nKorb,cart\nKorb,basket\n")
    assert with_glossary(cipher, file, "cart or basket") == "Korb be Korb"


def test_a_note_is_no_translation(cipher, tmp_path):
    (file := tmp_path / "terms.csv").write_text("term,notes\nApple,the firm\n")
    assert with_glossary(cipher, file, "an Apple") == "na Apple"


def test_a_comma_without_quotes_is_no_note(cipher, tmp_path):
    (file := tmp_path / "terms.csv").write_text("cart,Korb\nyes, please,ja\n")
    with pytest.raises(ValueError, match=r"Line 2 .* more cells"):
        with_glossary(cipher, file, "cart")


def test_a_glossary_of_other_languages_is_not_used(cipher, tmp_path):
    (file := tmp_path / "terms.csv").write_text("en,fr\ncart,panier\n")
    with pytest.warns(UserWarning, match="no terms from en into de. Its languages are: en, fr"):
        assert with_glossary(cipher, file, "a cart") == "n pneg"


def test_a_header_alone_is_no_term(tmp_path):
    (file := tmp_path / "terms.csv").write_text("de,en\n")
    with pytest.warns(UserWarning, match="no terms from en into de"):
        assert not glossary_from(file).without_heading("en", "de").terms


TBX_2 = """<?xml version="1.0"?>
<!DOCTYPE martif SYSTEM "TBXcoreStructV02.dtd">
<martif type="TBX" xml:lang="en"><text><body>
<termEntry>
  <langSet xml:lang="de-DE">
    <tig><term>Wagen</term>
      <termNote type="administrativeStatus">deprecatedTerm-admn-sts</termNote></tig>
    <tig><term>Tasche</term></tig>
    <ntig><termGrp><term>Korb</term>
      <termNote type="administrativeStatus">preferredTerm-admn-sts</termNote></termGrp></ntig>
  </langSet>
  <langSet xml:lang="en-US"><tig><term>cart</term></tig><tig><term>basket</term></tig></langSet>
  <langSet xml:lang="pt-PT"><tig><term>cesto</term></tig></langSet>
  <langSet xml:lang="pt-BR"><tig><term>carrinho</term></tig></langSet>
</termEntry>
<termEntry><langSet xml:lang="en-US"><tig><term>shop</term></tig></langSet></termEntry>
</body></text></martif>"""
TBX_3 = """<tbx xmlns="urn:iso:std:iso:30042:ed-2" style="dct"><text><body><conceptEntry id="1">
<langSec xml:lang="en">
  <termSec><term>cart</term></termSec><termSec><term>basket</term></termSec></langSec>
<langSec xml:lang="de">
  <termSec><term>Wagen</term><usageStatus>deprecated</usageStatus></termSec>
  <termSec><term>Korb</term></termSec></langSec>
</conceptEntry></body></text></tbx>"""


@pytest.mark.parametrize(
    ("name", "content"),
    [("a.tbx", TBX_2.encode()), ("a.xml", TBX_3.encode("utf-16"))],
    ids=["2", "3"],
)
def test_tbx(cipher, tmp_path, name, content):
    (file := tmp_path / name).write_bytes(content)
    assert with_glossary(cipher, file, "shop cart or basket") == "fubc Korb be Korb"


def test_a_termbase_gives_each_region_its_own_term(tmp_path):
    (file := tmp_path / "a.tbx").write_text(TBX_2)
    terms = (glossary_from(file).without_heading("de", to).terms for to in ("pt-BR", "pt-PT"))
    assert [each["Wagen"] for each in terms] == ["carrinho", "cesto"]


def test_a_tbx_file_without_terms_is_refused(cipher, tmp_path):
    (file := tmp_path / "a.tbx").write_text("<html/>")
    with pytest.raises(ValueError, match="no terms, or is not TBX"):
        with_glossary(cipher, file, "cart")
