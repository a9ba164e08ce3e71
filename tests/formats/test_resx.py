""".NET's resources."""

from pathlib import Path
from xml.etree import ElementTree

import pytest

from accel_pipelines.formats.sniffing import is_for_programs

pytestmark = [pytest.mark.version_independent, pytest.mark.usefixtures("plain_note")]


def resources(**values):
    data = (f'\n<data name="{name}"><value>{text}</value></data>' for name, text in values.items())
    return f"<root>{''.join(data)}\n</root>"


def values_in(file):
    return {x.get("name"): x.findtext("value") for x in ElementTree.parse(file).findall("data")}


def test_only_strings_for_people_are_translated(translate, cipher):
    assert values_in(translate("Resources.resx")) == {
        "Greeting": "Tbbq zbeavat, {0}! Gur cevpr vf {1,8:N2}.",
        "open.Text": "&Bcra gur qbbe",
        "open.ImageKey": "green arrow",
        "open.Size": "75, 23",
        ">>open.Name": "open",
        "Brand": "Blue Cloud",
        "Help": "Blue Cloud vf n ornhgvshy fubc.\nCyrnfr ernq gur znahny.",
    }


@pytest.mark.parametrize(("name", "width"), [("a.resw", "Auto"), ("a.resx", "Nhgb")])
def test_a_property_is_one_only_of_a_control(name, width, translate, cipher):
    text = resources(**{"Go.Width": "Auto", "Go.Icon": "Auto", "Go.Content": " Red "})
    assert [*values_in(translate(name, text)).values()] == [width, width, " Erq "]


def test_a_locked_word_may_have_quotation_marks(translate, cipher):
    comment = r'{Locked="\"icon\"", "{a} b",",","C:\"} Only in "quotes"}'
    text = resources(a='Set "icon" to an icon, {a} b in C:\\ quotes')
    found = translate("a.resw", text.replace("</value>", f"</value><comment>{comment}</comment>"))
    assert values_in(found) == {"a": 'Frg "icon" gb na vpba, {a} b va C:\\ dhbgrf'}


def test_braces_are_doubled_only_in_a_format_string(translate, answer_with):
    answer_with(lambda text: text.replace("so", "}"))
    found = translate("a.resx", resources(a="It is so {{{0:d MMM}}} here", b="It is so here"))
    assert values_in(found) == {"a": "It is }} {{{0:d MMM}}} here", "b": "It is } here"}


def test_an_update_adds_only_strings_and_keeps_a_comment(translate, cipher, tmp_path):
    target = '<root>\n  <data name="Greeting"><value/><comment>Ours</comment></data>\n</root>'
    (tmp_path / "out.Resources.resx").write_text(target)
    found = translate("Resources.resx", update=True)
    assert [*values_in(found)] == ["Greeting", "open.Text", "Help"]
    assert "{1,8:N2}.</value><comment>Ours</comment>" in found.read_text()


def test_a_folders_job_passes_over_other_cultures(tmp_path):
    names = "R.resx", "R.fr-CA.resx", "Alone.en.resx"
    for name in names:
        (tmp_path / name).touch()
    assert [is_for_programs(tmp_path / name, Path(name)) for name in names] == [False, True, False]


def test_a_message_may_be_named_like_a_property(translate, cipher):
    text = resources(**{"Settings.Language": "App language:", "Box.Language": "en-US"})
    assert [*values_in(translate("a.resw", text)).values()] == ["Ncc ynathntr:", "en-US"]


@pytest.mark.parametrize(
    ("cultures", "found"),
    [("qps-ploc, de-DE", "Red"), ("qps-ploc,fr-FR", "Erq"), ("!de-DE", "Erq"), ("!fr", "Red")],
)
def test_a_string_may_be_locked_for_some_cultures(cultures, found, translate, cipher):
    comment = f"</value><comment>{{Locked={cultures}}}</comment>"
    text = resources(a="Red", b="Red").replace("</value>", comment, 1)
    assert values_in(translate("a.resw", text)) == {"a": found, "b": "Erq"}
