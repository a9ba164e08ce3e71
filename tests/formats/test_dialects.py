"""The Markdown of documentation tools, and MDX."""

import io
import random
import re

import pytest

from accel_pipelines import translate_file
from accel_pipelines.formats.base.records import ReadOptions
from accel_pipelines.formats.registry import FORMATS
from accel_pipelines.migrations import EARLIER_READERS, format_at
from accel_pipelines.translate.protect.tags import TAG
from tests.cipher import enciphered
from tests.formats.test_markup import check

pytestmark = pytest.mark.version_independent
# What is in ⟦ ⟧ is translated.
MARKDOWN = [
    "⟦Words⟧[^1]\n\n[^1]:\n    ⟦A note.⟧\n",
    "[^a]:\n\n    ⟦One.⟧\n\n    - ⟦Two⟧\n\n    ```\n    the code\n    ```\n[^b]: ⟦Word⟧\n",
    "⟦A term⟧\n:   ⟦Its meaning⟧\n\n    ⟦And more⟧\n",
    "⟦Two\\ words⟧\n",
    "⟦See⟧ text~a\\ b~ ⟦and⟧ ^c\\ d^ ⟦or⟧ text~a subscript~ ⟦and⟧ ~⟦struck words⟧~\n",
    "⟦One⟧\n⟦Put⟧ `--8<-- [start:a]` ⟦here⟧\n⟦Two⟧\n\n# --8<-- [end:name]\n",
    "1.  ⟦One⟧\n    a.  ⟦Two⟧\n\n        b.  ⟦Three⟧\n        1.  ⟦Four⟧\n        c.  ⟦Five⟧\n"
    "        - ⟦Six⟧\n",
    "iv. ⟦Four⟧\ni. ⟦One⟧\n\n1. ⟦Steps⟧\n    a. ⟦One⟧\n    b. ⟦Two⟧\n",
    "/// tip\n⟦Some words⟧\n///\n",
    "//// details | ⟦A title⟧\n    type: warning\n    attrs: {class: big}\n/// note\n- ⟦One⟧\n///\n"
    "////\n",
    "/// html | div.result\n<p>⟦Words⟧</p>\n///\n\n/// html | pre\nthe code\n///\n",
    "![⟦A cat⟧](a.png){ width=300 }\n/// figure-caption | ^1 #the-cat\n⟦It sleeps⟧\n///\n",
    "::: package.module\n    handler: python\n    options:\n      members:\n        - first\n",
    "::: requests\n    :docstring:\n\n## ::: package.other\n    options:\n      heading: false\n",
    '!!! note\n    ⟦One⟧\n\n    ⟦Two⟧\n\n    ??? tip "⟦A title⟧"\n        - ⟦Three⟧\n⟦Outside⟧\n',
    '=== "⟦One⟧"\n    ```\n    the code\n\n    more code\n    ```\n===! "⟦Two⟧"\n\n    ⟦Words⟧\n',
    '1.  ⟦An item⟧\n\n    !!! note "⟦A title⟧"\n\n        ⟦Words⟧\n',
    '<div class="grid cards" markdown>\n- [⟦One⟧](some/page)\n- ⟦Two⟧\n</div>\n',
    "--8<--\na file\nits twin\n--8<--\n\n{* ../app hl[1] *}\n{!some file!}\n<<< @/the/code\n",
    "⟦Words⟧\n{ .annotate }\n\n## ⟦Title⟧ { .big #own }\n",
    "⟦Press⟧ ++ctrl+alt+del++ ⟦for⟧ ==⟦marked⟧== ⟦and⟧ ^^⟦new⟧^^ H~2~O ⟦and⟧ {--old words--}\n",
    "⟦See⟧ [⟦the class⟧][package.Class] ⟦and⟧ [package.Other][] ⟦and⟧ [⟦this⟧]{.big} ⟦now⟧\n",
    ":::tip[⟦A title⟧]{.big}\n⟦Words⟧\n:::\n\n::: details ⟦Open it⟧ {open}\n<p>⟦Words⟧</p>\n:::\n",
    "(the-target)=\n% a comment\n\n:::{admonition} ⟦A title⟧\n:class: tip\n⟦Words⟧\n:::\n",
    "````{note}\n---\nname: one\n---\n⟦Words⟧\n```{code-block} python\nthe code\n```\n````\n",
    ":::{toctree}\n:hidden:\n\nfirst\nsecond\n:::\n\n```{figure} the/cat\n⟦It sleeps⟧\n```\n",
    "⟦See⟧ {ref}`⟦the guide⟧ <the-target>` ⟦and⟧ {py:func}`print` ⟦now⟧\n",
    "> [!NOTE]\n> ⟦Words⟧\n\na. ⟦One⟧\nb. ⟦Two⟧\n",
    "> [!warning | inline]- ⟦A title⟧\n> ⟦Words⟧\n",
    "/// fancylists | type=a\ni.  ⟦One⟧\n\n    ```\n    the code\n    ```\nii. ⟦Two⟧\n///\n",
    "⟦See⟧ @host:owner/repo ⟦and⟧ owner/repo#12 ⟦but not⟧ \\#1 ⟦for⟧ \\(p(x) = one\\) ⟦now⟧\n",
]
MDX = [
    "⟦Press⟧ <button onClick={() => go(1)}>⟦this one⟧</button> ⟦now⟧ {/* a note */} ⟦please⟧\n",
    "import {One,\n  Two} from './parts'\nexport const f = () => {\n\n  return <p>Don't {'}'}</p>"
    "\n}\n\n⟦Words⟧\n",
    "{/* a note\n\nthat goes on */}\n\n{items.filter(x => /[}']/.test(x)).map(x => `${x}}`)}\n",
    '<Tabs>\n    <Tab value="first" label="⟦The first⟧">\n        ⟦Words⟧\n        - ⟦One⟧\n'
    "        - ⟦Two⟧\n        ```\n        the code\n        ```\n    </Tab>\n</Tabs>\n",
    '<Card\n  icon={<Icon size={2} />}\n\n  title="⟦A title⟧"\n  href="the/page"\n/>\n',
    "<tr>\n  <td>⟦One⟧</td>\n  <td style={{color: 'red'}}>⟦Two⟧ **⟦more⟧**</td>\n</tr>\n",
    "<CodeBlock>\n  the code\n</CodeBlock>\n\n⟦Use⟧ <code>the code</code> ⟦and⟧ {a.b} ⟦here⟧\n",
    "<Meta title=\"Parts/Button\" />\n\n⟦Words⟧\n\n    ⟦No code⟧\n\n$$\n{a \\over b\n$$\n",
    "## ⟦One⟧ {/* #own */}\n\n## ⟦Two⟧ \\{#other}\n\n:::note[⟦A title⟧]\n⟦Words⟧ \\{ ⟦here⟧\n:::\n",
    '> <Note\n>   title="⟦A title⟧">\n> ⟦Words⟧\n> </Note>\n\n- <Icon name="star" />\n  ⟦Item⟧\n',
    "| ⟦One⟧ | <Check size={18} /> |\n|-|-|\n| <>⟦Two⟧</> | {a + b} |\n",
    "<Code>\n  the code\n</Code>\n\n⟦Use⟧ <InlineCode>the code</InlineCode> ⟦here⟧\n",
]  # fmt: skip


@pytest.mark.parametrize("marked", MARKDOWN, ids=range(len(MARKDOWN)))
def test_markdown(marked, translate, cipher):
    check(translate, "a.md", marked)


@pytest.mark.parametrize("marked", MDX, ids=range(len(MDX)))
def test_mdx(marked, translate, cipher):
    check(translate, "a.mdx", marked)


def test_a_md_file_is_mdx_only_if_it_has_jsx(translate, cipher):
    check(translate, "a.md", MDX[0] + "\n    ⟦No code⟧\n")
    check(translate, "a.md", "⟦Write⟧ `<a b={c}>` <a href={{url}}>⟦here⟧</a>\n\n    the code\n")


def test_a_heading_s_old_name_lacks_its_icon_as_in_mkdocs(translate, cipher):
    assert '<a id="bugs"></a>' in translate("a.md", "# Bugs :material-bug:{ .red }\n").read_text()


def test_the_texts_of_a_home_page_s_front_matter(translate, cipher):
    page = '---\nhero:\n  name: Own\n  text: "⟦Fast⟧"\nfeatures:\n  - details: "⟦Small⟧"\n---\n'
    check(translate, "a.md", page)


@pytest.mark.parametrize(
    ("name", "source", "answer", "expected"),
    [
        ("a.mdx", "Some words", "a < b und {c", "a &lt; b und \\{c"),
        ("a.mdx", "Some words", "export nach Bonn", "&#101;xport nach Bonn"),
        ("a.mdx", "<A title='Words' />", 'Das "A" & B', '<A title="Das &quot;A&quot; &amp; B" />'),
        ("a.md", "Some words", "/// tipp", "&#47;// tipp"),
        ("a.md", "Some words", "Ein <b> und ~5 bis ~9", "Ein &lt;b> und &#126;5 bis ~9"),
        ("a.md", "```{tip} Words\n```", "a ` b", "```{tip} a &#96; b\n```"),
        ("a.md", "See [it](a){.b} now", "Sieh [1] es [2] nun", "Sieh [es](a){.b} nun"),
        ("a.md", "Run `a`{ .b } so", "So [1] geht es", "So `a`{ .b } geht es"),
    ],
    ids=range(8),
)
def test_what_the_model_writes_is_no_markup(name, source, answer, expected, translate, answer_with):
    answer_with(lambda _: answer)
    assert translate(name, source).read_text() == expected


def test_an_output_of_the_first_revision_keeps_its_edits(translate, cipher, tmp_path, monkeypatch):
    page = "/// tip\n\nOne thing\n\n///\n\nA term\n:   Its meaning\n\n    And more\n"
    options = {"memory": tmp_path / "memory", "update": True}
    with monkeypatch.context() as patch:
        patch.setitem(FORMATS, "markdown", format_at("markdown", 0))
        patch.delitem(EARLIER_READERS, "markdown")
        output = translate("a.md", page, **options)
    output.write_text(output.read_text().replace("Bar guvat", "Eins"))
    translate("a.md", page, **options)
    assert output.read_text() == enciphered(page).replace("gvc", "tip").replace("Bar guvat", "Eins")


def records_of(name, text):
    reading = ReadOptions((), ["de"], "utf-8", None, None, False, True)
    return list(FORMATS[name].read(io.BytesIO(text.encode()), "a", reading))


def test_attributes_follow_their_element_wherever_the_model_puts_them():
    text, whole = records_of("markdown", "See [it](a){target=_blank} now")
    text.render(["<g1>Es</g1> nun<m2/> ansehen"])
    assert whole.render([]) == b"[Es](a){target=_blank} nun ansehen"


def test_an_edit_of_mdx_stays_when_its_javascript_changes(translate, cipher, tmp_path):
    page = '<Card title="One">\n  Press <b onClick={() => go(1)}>here</b> now\n</Card>\n'
    options = {"memory": tmp_path / "memory", "update": True}
    output = translate("a.mdx", page, **options)
    output.write_text(edited := output.read_text().replace("Bar", "Eins").replace("urer", "hier"))
    translate("a.mdx", page.replace("go(1)", "go(2)"), **options)
    assert "hier" in edited and output.read_text() == edited.replace("go(1)", "go(2)")


def test_an_expression_without_an_end_is_refused(translate):
    for text in "One\n\n{open\n\nTwo\n", "One\n\nTwo {open\n":
        with pytest.raises(
            ValueError, match=r"Line 3 of .*a\.mdx has JavaScript that does not end"
        ):
            translate("a.mdx", text)


def test_what_a_page_imports_is_copied(cipher, tmp_path):
    (folder := tmp_path / "en").mkdir()
    (folder / "a.mdx").write_text("import A from './A'\n\n<img src={require('./b.png')} /> Words\n")
    for name in "A.jsx", "b.png", "c.png":
        (folder / name).write_text("x")
    translate_file(cipher, folder, tmp_path / "de", progress=False)
    assert sorted(file.name for file in (tmp_path / "de").iterdir()) == ["A.jsx", "a.mdx", "b.png"]


@pytest.mark.parametrize(("name", "samples"), [("markdown", MARKDOWN), ("mdx", MDX)])
def test_any_mix_of_lines_is_refused_by_line_or_reads_back(name, samples):
    generator = random.Random(name)
    lines = re.sub("[⟦⟧]", "", "".join(samples)).splitlines()
    for _ in range(400):
        own = generator.choices(lines, k=generator.randint(1, 8))
        starts = generator.choices(["", "", "", "    ", "> ", "- "], k=len(own))
        text = generator.choice(["\n", "\r\n"]).join(map(str.__add__, starts, own))
        try:
            *texts, whole = records_of(name, text)
        except ValueError as error:
            assert re.match(r"Line \d+ of a ", str(error)), text
            continue
        assert whole.render([]).decode() == text
        for record in texts:
            words = re.compile(rf"{TAG.pattern}|(?P<word>\b[A-Z][a-z]+)")
            new = words.sub(lambda x: enciphered(x[0]) if x["word"] else x[0], record.units[0].text)
            record.render([new])
        assert len(records_of(name, whole.render([]).decode())) == len(texts) + 1, text
