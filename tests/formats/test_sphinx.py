"""Sphinx's catalogs, whose messages are reStructuredText."""

import json
import random

import pytest
from babel.messages.pofile import read_po
from docutils import nodes
from docutils.core import publish_doctree

from accel_pipelines.formats.base.inline import Text, literal, plain_text
from accel_pipelines.formats.markup.rst_inline import rst_of, rst_pieces
from accel_pipelines.translate.protect.tags import PAIR, WORD
from tests.cipher import enciphered

pytestmark = pytest.mark.version_independent


def catalog(*messages, place="#: ../../index.rst:3\n"):
    return "".join(f'{place}msgid {json.dumps(each)}\nmsgstr ""\n\n' for each in messages)


def strings(file):
    with file.open("rb") as stream:
        return [each.string for each in read_po(stream) if each.id]


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("Run this::", "Eha guvf::"),
        ("Run it. ::", "Eha vg. ::"),
        ("See :ref:`the guide <user-guide>` now.", "Frr :ref:`gur thvqr <user-guide>` abj."),
        ("See `the site <https://a.org/x>`_ now.", "Frr `gur fvgr <https://a.org/x>`_ abj."),
        ("See `the site`_ now.", "Frr `gur fvgr <the site_>`__ abj. #noqa"),
        ("Use `Flask`_, Python_ or |name| [#a]_.", "Hfr `Flask`_, Python_ be |name| [#a]_."),
        ("Any :term:`iterable` will do.", "Nal :term:`vgrenoyr <iterable>` jvyy qb."),
        ("Press :guilabel:`Save` or :kbd:`Tab`.", "Cerff :guilabel:`Fnir` be :kbd:`Tab`."),
        ("Press :guilabel:`Save &As`.", "Cerff :guilabel:`&Fnir Nf`."),
        ("Use :guilabel:`Cut && &Paste`.", "Hfr :guilabel:`&Phg & Cnfgr`."),
        ("Go :menuselection:`&File --> Open` now", "Tb :menuselection:`&Svyr --> Bcra` abj"),
        (
            "Call :py:func:`run() <a.run>` on ``a *b*``.",
            "Pnyy :py:func:`run() <a.run>` ba ``a *b*``.",
        ),
        ("Two ``int``\\ s and \\*args", "Gjb ``int``\\ f naq \\*netf"),
        ("Say *very* **good** things", "Fnl *irel* **tbbq** guvatf"),
    ],
)
def test_labels_are_translated_and_targets_stay(cipher, translate, source, expected):
    assert strings(translate("a.pot", catalog(source))) == [expected]


def test_without_places_and_in_myst(cipher, translate):
    messages = "See :doc:`the list <api>`.", "Run this::"
    assert strings(translate("a.pot", catalog(*messages, place="")))[1] == "Eha guvf::"
    myst = catalog("See {ref}`the list <api>` or {py:func}`run`.", place="#: ../a.md:1\n")
    assert strings(translate("b.pot", myst)) == ["Frr {ref}`gur yvfg <api>` be {py:func}`run`."]


@pytest.mark.parametrize(
    ("answer", "expected"),
    [("3. Mai *so", "\\3. Mai \\*so::"), ("Zum Beispiel:", "Zum Beispiel::")],
)
def test_the_model_makes_no_markup(answer_with, translate, answer, expected):
    answer_with(lambda _: answer)
    assert strings(translate("a.pot", catalog("For example::"))) == [expected]


def test_a_menu_in_myst(cipher, translate):
    myst = catalog("Go {menuselection}`File-->&Open` now", place="#: ../a.md:1\n")
    assert strings(translate("a.pot", myst)) == ["Tb {menuselection}`Svyr-->&Bcra` abj"]


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ("<g1>Datei</g1> <x2/> Alles <g3>sichern</g3> tun", "Datei --> &Alles sichern` tun"),
        ("<g3>R&D-Ablage</g3> <x2/> <g1>Datei</g1> tun", "Datei --> R&&D-&Ablage` tun"),
        ("<g1>Datei</g1> tun", "Datei --> Save &All` tun"),
    ],
)
def test_a_menu_stays_whole_wherever_its_tags_go(answer, expected):
    text = Text(rst_pieces("Use :menuselection:`File --> Save &All`"), is_portable=True)
    text.translation = answer
    assert rst_of(text.translated()).strip() == f":menuselection:`{expected}"


def test_an_update_learns_only_the_edited_label(cipher, translate, tmp_path):
    text = catalog("See `the site`_ now.", "Any :term:`iterable` here::")
    options = {"memory": tmp_path / "m.tm", "update": True}
    output = translate("a.pot", text, **options)
    before = strings(output)
    output.write_text(output.read_text().replace(enciphered("the site"), "die Seite"))
    after = strings(translate("a.pot", text + catalog("More"), **options))
    assert after == [before[0].replace("gur fvgr", "die Seite"), before[1], "Zber"]
    assert translate.report.edits == 1


def test_docutils_reads_whatever_is_written():
    chance = random.Random(3)
    words = ["a", "字", " ", " ", "*", "**", "`", "_", "|", "\\", "1.", "-", ",", "(", "b_"]

    def text():
        return "".join(chance.choices(words, k=chance.randint(1, 4)))

    for _ in range(150):
        label = f"x{text()}y"
        codes = [literal(PAIR, "*", "*", [label]), literal(WORD, "``c``")]
        chance.shuffle(codes)
        pieces = [f"{text().lstrip()}w{text()}", codes[0], text(), codes[1], text() + "z"]
        written = rst_of(pieces)
        [paragraph] = publish_doctree(written, settings_overrides={"halt_level": 1}).children
        marked = [each.astext() for each in paragraph.children if not isinstance(each, nodes.Text)]
        assert isinstance(paragraph, nodes.paragraph), written
        assert sorted(marked) == sorted([" ".join(label.split()), "c"]), written
        assert plain_text(rst_pieces(written)).split() == plain_text(pieces).split(), written
