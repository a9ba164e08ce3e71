"""Markdown and HTML."""

import re

import pytest

from tests.cipher import enciphered

pytestmark = pytest.mark.version_independent


def check(translate, name, marked, **options):
    """What is in ⟦ ⟧ is translated, and all else comes out as it went in."""
    parts = re.split("[⟦⟧]", marked)
    expected = "".join(enciphered(part) if at % 2 else part for at, part in enumerate(parts))
    assert translate(name, "".join(parts), **options).read_text() == expected


@pytest.mark.parametrize(
    "marked",
    [
        "⟦Run⟧ `the code` ⟦and⟧ ``a ` b`` ⟦now.⟧\n\n    indented words\n\n~~~\nfenced words\n~~~\n",
        '⟦See⟧ [⟦this page⟧](some/page.md#part "⟦A title⟧") ⟦or⟧ <https://a.org> ⟦now⟧\n',
        '⟦See⟧ [⟦this⟧][name] ⟦now⟧\n\n[name]: <some page> "⟦A title⟧"\n[//]: # (a comment)\n',
        "[![⟦The state⟧](badge.svg)](https://a.org) <img src='a.png' alt=\"⟦A cat⟧\">\n",
        "> - **⟦One⟧** ⟦and⟧ ~~⟦two⟧~~\\\n>   ⟦three⟧\n",
        "| ⟦One⟧ | `a \\| b` ⟦two⟧ \\| ⟦three⟧ |\n|-|-|\n| 1 | ⟦four⟧ |\n",
        "⟦Use⟧ <code>the *code*</code> ⟦and⟧ <span translate=no>a name</span> ⟦here⟧\n",
        "> <p>\n> ⟦Quoted words⟧\n> </p>\n",
        "::: warning\n⟦Some words⟧\n:::\n\n$$\nx = the sum\n$$\n\n{% include page %}\n",
        "⟦Notes⟧[^a] ⟦and⟧ [[a page]] ⟦and⟧ {{ site.name }} :tada:\n\n[^a]: ⟦One note.⟧\n"
        "[^b]: ⟦Two notes.⟧\n",
        "## ⟦A heading⟧ {#own-id}\n",
        '+++\ntitle = "⟦A title⟧"\nslug = "the-slug"\n+++\n⟦Words⟧\n',
        "⟦It costs⟧ $5 ⟦or⟧ $6 ⟦as in⟧ [1]⟦, with⟧ snake_case\n",
        '!!! note "⟦A title⟧"\n\n    ⟦Some words⟧\n\n        the code\n',
        "{% highlight c %}\n\nthe code\n\n{% endhighlight %}\n\n$$\nthe sum\n\nof all\n$$\n",
        "⟦See⟧ https://a.org/wiki/Bar_(some_law) ⟦and⟧ [⟦this⟧]({{ site.url }}/page) ⟦now⟧\n",
        "⟦The sum⟧ \\(a + the_rest\\) ⟦grows⟧\n",
    ],
    ids=range(17),
)
def test_markdown(marked, translate, cipher):
    check(translate, "a.md", marked)


@pytest.mark.parametrize(
    "marked",
    [
        "<p>⟦One⟧<p translate=no>Kept <span translate=yes>⟦words⟧</span><p>⟦Two⟧",
        "<table><tr><td class='a notranslate'>Kept<td>⟦Words⟧<tr><th abbr=\"⟦Sum⟧\">⟦All⟧</table>",
        '<textarea placeholder="⟦Write here⟧">kept</textarea><svg><text>kept</text></svg>',
        "<p>⟦One⟧ <b>⟦two⟧<p>⟦three⟧</b> ⟦four⟧</i></div>",
        "<a href=x><div>⟦One⟧</div></a> {% if a > b %}⟦Two⟧{% endif %} <?php echo 1 ?>",
        "<p>⟦One⟧ &lt; ⟦two⟧ &amp; ⟦three⟧ &lt;⟦b⟧&gt;</p>",
        "<p>⟦Words⟧</p><div id='cut short",
        "<p>⟦Dear⟧ <?= $a->name ?> ⟦and⟧ <%= other name %> ⟦today⟧</p>",
        '<p><i class="material-icons">search</i> ⟦Find it⟧</p>',
    ],
    ids=range(9),
)
def test_html(marked, translate, cipher):
    check(translate, "a.html", marked)


def test_the_model_reads_whole_sentences_without_their_markup(translate, answer_with):
    asked = answer_with(str)
    translate(
        "a.html",
        "<p>We <b>ba<i>ke</i></b>\n  bread&nbsp;daily.<br>Come <a>in</a>!<a>Home</a>",
        aligns=True,
    )
    translate(
        "a.html",
        "<div><a>First page</a> <a>Last page</a></div><h1><b>Big</b> <i>news</i>",
        aligns=True,
    )
    translate(
        "a.md",
        "- The train\n  was *very\n  late*, Anna\nSmith said.\n\nIs \\* <g1> `six`?",
        aligns=True,
    )
    assert {text.replace("\xa0", " ") for text in asked} == {
        "We bake bread daily.", "Come in!", "Home", "First page", "Last page", "Big news",
        "The train was very late, Anna Smith said.", "Is * [1]?",
    }  # fmt: skip


@pytest.mark.parametrize(
    ("source", "answer", "expected"),
    [
        ("Some words", "1. Mai", "1\\. Mai"),
        ("Some words", "- oder # nicht", "\\- oder # nicht"),
        ("Some words", "[a]: b", "\\[a]: b"),
        ("# Some words", "Nummer #", '# <a id="some-words"></a>Nummer \\#'),
        ("See [this](a) now", "Sieh! [1] das [2]", "Sieh! [das](a)"),
        ("A _red_ car", "这[1]红色[2]的车", "这*红色*的车"),
        ("A **red** car", "这[1]“红色”[2]的车", "这<strong>“红色”</strong>的车"),
        ("See [this] now\n\n[this]: a", "Sieh [1] das [2]", "Sieh [das][this]\n\n[this]: a"),
    ],
    ids=range(8),
)
def test_markdown_is_written_so_that_it_reads_back(
    source, answer, expected, translate, answer_with
):
    answer_with(lambda _: answer)
    assert translate("a.md", source).read_text() == expected


@pytest.mark.parametrize("end", ["\r\n", "\r"])
def test_front_matter_with_other_line_ends(end, translate, cipher):
    text = "---\nslug: one\ntitle: One\n---\nOne\n".replace("\n", end)
    found = translate("a.md", text).read_bytes().decode()
    assert found.replace('"', "") == text.replace("One", "Bar")


def test_links_to_a_heading_still_arrive(translate, cipher):
    output = translate("a.md", "# Why `x` & how?\n\n## Notes\n\n## Notes\n\n## 42\n").read_text()
    assert re.findall('id="(.*?)"', output) == [
        "why-x--how",
        "why-x-how",
        "notes",
        "notes-1",
        "notes_1",
    ]


def test_language_and_direction(translate, cipher):
    page = '<html lang=en><body><p lang="en">1</p><code lang="en">1</code>'
    expected = '<html lang="ar" dir="rtl"><body><p lang="ar">1</p><code lang="en">1</code>'
    assert translate("a.html", page, tgt_lang="ar").read_text() == expected
    assert translate("a.html", expected).read_text().startswith('<html lang="de" dir="ltr">')


def test_a_quotation_in_another_language_stays(translate, cipher):
    with pytest.warns(UserWarning, match="fr"):
        output = translate("a.html", '<html lang="en"><p>He said <q lang="fr">jamais</q> twice')
    assert output.read_text() == '<html lang="de"><p>Ur fnvq <q lang="fr">jamais</q> gjvpr'


def test_a_page_in_the_encoding_that_it_names(translate, cipher):
    page = "<meta charset=iso-8859-1><p>“Café”".encode("cp1252")
    assert translate("a.html", page).read_text() == '<meta charset=UTF-8><p>"Pnsé"'.replace(
        '"Pnsé"', "“Pnsé”"
    )
    with pytest.raises(ValueError, match=r"Line 2 of .*a\.md is not UTF-8 text.*encoding"):
        translate("a.md", "One\nCafé".encode("cp1252"))


def test_an_edit_may_add_move_and_change_markup(translate, cipher, tmp_path):
    options = {"memory": tmp_path / "memory", "update": True}
    output = translate("a.md", "# Title\n\nRun `a` on `b` at [the *big* site](old).\n", **options)
    output.write_text('# <a id="title"></a>Titel\n\nAuf `b` **bitte** `a` und `c`, [dort](old).\n')
    translate("a.md", "# Title\n\nNew.\n\nRun `a` on `d` at [the *big* site](new).\n", **options)
    assert (
        output.read_text()
        == '# <a id="title"></a>Titel\n\nArj.\n\nAuf `d` **bitte** `a` und `c`, [dort](new).\n'
    )


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.html", "<div>" * 300, "more than 200 elements"),
        ("a.md", ">" * 300 + " a", "nested too deeply"),
        ("a.md", "---\ntitle: a: b\n---\n", "Line 2 .* front matter, but no YAML"),
        ("a.md", "a " * 500_001, "more than 1,000,000 characters"),
        ("a.pdf", "%PDF-1.7", "is a PDF"),
        ("a.html", "%PDF-1.7", "is a PDF"),
    ],
    ids=range(6),
)
def test_refusals(name, text, cause, translate):
    with pytest.raises(ValueError, match=cause):
        translate(name, text)


def test_front_matter_may_escape_an_emoji_as_two_halves(translate):
    output = translate("a.md", '---\ntitle: "Good day \\uD83D\\uDE00"\n---\n')
    assert 'title: "Tbbq qnl \N{GRINNING FACE}"' in output.read_text(encoding="utf-8")
