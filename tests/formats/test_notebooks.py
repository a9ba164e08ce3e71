"""Jupyter's notebooks."""

import json

import pytest

from accel_pipelines.formats.base.records import ReadOptions
from accel_pipelines.formats.registry import FORMATS
from tests.cipher import enciphered
from tests.formats.conftest import SAMPLES

pytestmark = [pytest.mark.version_independent, pytest.mark.usefixtures("plain_note")]


def notebook(*sources, **style):
    cells = [{"cell_type": "markdown", "source": each} for each in sources]
    return json.dumps({"cells": cells, "nbformat": 4}, **style)


def test_only_markdown_cells_change(translate, cipher):
    book = json.loads((SAMPLES / "lesson.ipynb").read_text())
    book["cells"][0]["source"][:4] = [
        '# <a id="count-the-books"></a><a id="Count-the-books"></a>Pbhag gur obbxf\n',
        "\n",
        "Cyrnfr **ernq gur znahny** orsber lbh eha gur [svefg pryy](setup.ipynb). "
        "Gur fhz vf $ a_1 * b_1 $ urer.\n",
    ]
    book["cells"][2]["source"] = "![N oynpx cevagre](attachment:printer.png)\n\nGur cncre vf qel."
    assert translate("lesson.ipynb").read_text() == json.dumps(book, indent=1) + "\n"


@pytest.mark.parametrize(
    "cell",
    [
        "Red $ \\alpha *a* b $ Blue",
        "Red\n$$\\begin{align} a \\\\\n- b\n\\end{align}$$\nBlue",
        "Red\n\\begin{equation}\n1. a\n\n# b\n\\end{equation}\n\nBlue",
        "| Red | $|a| b$ |\n|-|-|\n| Blue | $c$ |",
        "Red $5, Blue $10",
        "Red \\eqref{sum} \\\\(a b\\\\) Blue",
        "`$a` Red `$b`\n\n```\n$ a\n```\nBlue $c$",
        '<div title="Red">\nBlue $ a<b $\n</div>',
        "---\nRed: Blue\n---",
    ],
)
def test_maths_is_found_as_jupyter_finds_it(cell, translate, cipher):
    found = json.loads(translate("a.ipynb", notebook([], cell)).read_text())["cells"][1]["source"]
    expected = cell.replace("Red", "Erq").replace("Blue", "Oyhr")
    assert found.replace('<a id="red-blue"></a><a id="Red:-Blue"></a>', "") == expected


@pytest.mark.parametrize(
    "saved",
    [
        lambda *cells: notebook(*cells, indent="\t"),
        lambda *cells: notebook(*cells, ensure_ascii=False, separators=(",", ":")),
        lambda *cells: notebook(*cells).replace("<", "\\u003c").replace("/", "\\/"),
    ],
)
def test_the_files_own_style_of_json(saved, translate, answer_with):
    answer_with(lambda text: text.replace("Red", "Grün"))
    found = translate("a.ipynb", saved(["A <b>Red</b> café\n", "\n", "Blue"], "Red"))
    assert found.read_text() == saved(["A <b>Grün</b> café\n", "\n", "Blue"], "Grün")


def test_large_images_are_no_texts_and_links_are_found(tmp_path):
    image = "A" * 200_000
    text = notebook(f"![Red](data:image/png;base64,{image})", "![Blue](images/a.png)")
    (file := tmp_path / "a.ipynb").write_text(text)
    options = ReadOptions((), ["de"], "utf-8", None, None, False, False)
    with file.open("rb") as stream:
        records = FORMATS["ipynb"].read(stream, "a", options)
        found = b"".join(r.render([enciphered(u.text) for u in r.units]) for r in records)
    assert found.decode() == text.replace("Red", "Erq").replace("Blue", "Oyhr")
    assert "images/a.png" in options.links["a"]


def test_an_unknown_cell_is_named_and_an_old_notebook_is_refused(translate, cipher):
    with pytest.warns(UserWarning, match="Cell 1 .* type 'Markdown' is unknown"):
        translate("a.ipynb", notebook("Red").replace("markdown", "Markdown"))
    with pytest.raises(ValueError, match="before format 4"):
        translate("a.ipynb", '{"worksheets": [], "nbformat": 3}')


def test_an_edit_keeps_its_own_maths_and_a_run_is_backed_up(translate, tmp_path):
    options = {"memory": tmp_path / "memory", "update": True}
    book = json.loads((output := translate("lesson.ipynb", **options)).read_text())
    book["cells"][2]["source"] = book["cells"][2]["source"].replace(
        "vf qel", "ist $ a*b* $ trocken"
    )
    book["cells"][1]["execution_count"] = 7
    output.write_text(json.dumps(book))
    with pytest.warns(UserWarning, match="beyond its translations"):
        cells = json.loads(translate("lesson.ipynb", **options).read_text())["cells"]
    assert cells[2] == book["cells"][2] and translate.report.backups
