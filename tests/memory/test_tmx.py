"""TMX, with its alternatives and inline elements."""

from pathlib import Path
from xml.sax.saxutils import escape

import pytest

from accel_pipelines import export_memory, import_memory, translate_file
from tests.formats import archives
from tests.memory.exchange import NONE, entries, output_for, put
from tests.memory.test_entries import teach, translated

pytestmark = [pytest.mark.version_independent, pytest.mark.usefixtures("here")]


def import_tmx(*units, tool="other"):
    """Each has its two segments, and then any properties."""
    body = "".join(
        "<tu>"
        + "".join(f'<prop type="{name}">{value}</prop>' for name, value in dict(*more).items())
        + f'<tuv xml:lang="en"><seg>{source}</seg></tuv>'
        + f'<tuv xml:lang="de"><seg>{own}</seg></tuv></tu>'
        for source, own, *more in units
    )
    header = f'<header creationtool="{tool}" srclang="en"/>'
    return import_memory("tm", put("a.tmx", f"<tmx>{header}<body>{body}</body></tmx>"))


def xliff(*sources):
    units = "".join(
        f'<trans-unit id="u{at}"><source>{own}</source></trans-unit>'
        for at, own in enumerate(sources)
    )
    file = f'<file original="a" source-language="en"><body>{units}</body></file>'
    return f'<xliff version="1.2">{file}</xliff>'


@pytest.mark.parametrize("tool", ["OmegaT", "a script"])
def test_an_alternative_never_replaces_the_default(cipher, tool):
    import_tmx(
        ("Open", "Geöffnet", {"id": "u7"}),
        ("Open", "Öffnen"),
        ("Open", "Offen", {"file": "a.xlf", "id": "u1"}),
        ("Open", "Auf", {"file": "a.txt", "prev": "One", "next": "Two"}),
        ("Open", "Frei", {"file": "a.txt", "prev": "", "next": "Three"}),
        ("Shut", "Zu", {"file": "a.txt", "prev": "One", "next": "Two"}),
        tool=tool,
    )
    assert len(entries()) == 6 and translated(cipher, "Open", "Shut") == ["Öffnen", "Fuhg"]
    targets = output_for(cipher, "a.xlf", xliff("Open", "Open", "Open")).split("</target>")[:-1]
    assert [each.rpartition(">")[2] for each in targets] == ["Öffnen", "Offen", "Öffnen"]


def test_omegats_alternative_alone_leaves_the_memorys_default(cipher):
    teach(("Open", "Öffnen"))
    import_tmx(("Open", "Offen", {"file": "a.xlf", "id": "u1"}), tool="OmegaT")
    assert translated(cipher, "Open") == ["Öffnen"]


def test_other_tools_ids_and_contexts_are_not_ours():
    import_tmx(
        ("Open", "Öffnen", {"file": "a.properties", "id": "open"}),
        ("Shut", "Zu", {"x-Context": "0, 0", "x-context": "po:1"}),
    )
    assert entries() == [("Open", "Öffnen", None), ("Shut", "Zu", None)]


def pair(words, opening="", closing="", i=1, x=None):
    match = f' x="{x}"' if x else ""
    return f'<bpt i="{i}"{match}>{escape(opening)}</bpt>{words}<ept i="{i}">{escape(closing)}</ept>'


B, EM = ("<b>", "</b>"), ("<i>", "</i>")


SENTENCE, SATZ = "Take the {} to the {}.", "Zum {} mit dem {}."


CODES = {
    "by x": (
        [pair("key", x=1), pair("gate", i=2, x=2)],
        [pair("Tor", x=2), pair("Schlüssel", i=2, x=1)],
    ),
    "by content": (
        [pair("key", *B), pair("gate", *EM, i=2)],
        [pair("Tor", *EM), pair("Schlüssel", *B, i=2)],
    ),
    "hi": (
        ['<hi x="1">key</hi>', '<hi x="2">gate</hi>'],
        ['<hi x="2">Tor</hi>', '<hi x="1">Schlüssel</hi>'],
    ),
    "ut and it": (
        ["<ut>{b</ut>key<ut>b}</ut>", '<it pos="begin">[</it>gate<it pos="end">]</it>'],
        ['<it pos="begin">[</it>Tor<it pos="end">]</it>', "<ut>{b</ut>Schlüssel<ut>b}</ut>"],
    ),
}


@pytest.mark.parametrize("kind", CODES)
@pytest.mark.parametrize("is_exported", [False, True])
def test_inline_elements_take_a_documents_own_tags(cipher, kind, is_exported):
    import_tmx((SENTENCE.format(*CODES[kind][0]), SATZ.format(*CODES[kind][1])))
    if is_exported:
        export_memory("tm", "all.tmx")
        assert import_memory("tm", "all.tmx") == NONE | {"known": 1}
        Path("tm").unlink()
        import_memory("tm", "all.tmx")
    for name, first, second, whole in [
        ("a.html", "<em>{}</em>", '<a href="a">{}</a>', "<p>{}</p>".format),
        ("a.md", "**{}**", "[{}](a)", str),
        ("a.xlf", '<g id="7">{}</g>', '<bx id="8"/>{}<ex id="8"/>', xliff),
    ]:
        source = SENTENCE.format(first.format("key"), second.format("gate"))
        wanted = SATZ.format(second.format("Tor"), first.format("Schlüssel"))
        assert wanted in output_for(cipher, name, whole(source))
        paragraph = whole(f"{first.format('Go')} on. {source} So far.")
        assert f"{first.format('Tb')} ba. {wanted} Fb sne." in output_for(cipher, name, paragraph)
        assert not output_for.report.flags


def test_inline_elements_serve_a_word_document(cipher):
    import docx

    import_tmx((f"The {pair('old', *B)} house.", f"Das {pair('alte', *B)} Haus."))
    runs = archives.run("So far. The ") + archives.run("old", "<w:i/>") + archives.run(" house.")
    archives.word_document("a.docx", [runs])
    translate_file(cipher, "a.docx", "b.docx", memory="tm", progress=False)
    assert [(run.text, run.italic) for run in docx.Document("b.docx").paragraphs[1].runs] == [
        ("Fb sne. Das ", None), ("alte", True), (" Haus.", None),
    ]  # fmt: skip


def test_codes_without_names_match_by_order_and_plain_text_keeps_its_markup(cipher):
    links = [('<a href="en">', "</a>"), ('<a href="de">', "</a>")]
    import_tmx((
        f"See <ph>{{0}}</ph> in {pair('it', *links[0])}.",
        f"{pair('Dort', *links[1])} ist <ph>{{0}}</ph><ph>&lt;wbr></ph>.",
    ))  # fmt: skip
    export_memory("tm", "all.tmx")
    assert pair("Dort", *links[1], i=2, x=2) in Path("all.tmx").read_text(encoding="utf-8")
    import_memory("new", "all.tmx")
    for memory in "tm", "new":
        assert output_for(cipher, "a.md", "See `x` in *it*.", memory) == "*Dort* ist `x`."
        assert translated(cipher, 'See {0} in <a href="en">it</a>.', memory=memory) == [
            '<a href="de">Dort</a> ist {0}<wbr>.'
        ]


def test_a_documents_tags_are_exported_as_inline_elements(cipher):
    output_for(cipher, "a.md", "Run `a` *now*")
    export_memory("tm", "all.tmx")
    text = Path("all.tmx").read_text(encoding="utf-8")
    assert (
        '<seg>Run <ph x="1" type="x-tag">&lt;x1/&gt;</ph> <bpt i="2" x="2" type="x-tag">&lt;g2&gt;'
        '</bpt>now<ept i="2">&lt;/g2&gt;</ept></seg>'
    ) in text
    assert import_memory("new", "all.tmx") == NONE | {"by_model": 1}
    import_memory("new", put("all.tmx", text.replace("abj", "jetzt")))
    assert output_for(cipher, "a.md", memory="new") == "Eha `a` *jetzt*"


def test_omegats_short_tags_are_markup_and_not_ours(cipher):
    import_tmx(
        (f"So {pair('far', '<g0>', '</g0>')} &lt;x1/>", f"{pair('Weit', '<g0>', '</g0>')} &lt;x1/>")
    )
    assert output_for(cipher, "a.md", "So *far* `a`") == "*Weit* `a`"
