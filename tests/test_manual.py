"""The manual: its generated parts, its links, its commands and its snippets."""

import re
import shlex
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

import accel_pipelines
from accel_pipelines.cli.parser import make_parser
from tools import reference, snippets

pytestmark = pytest.mark.version_independent
ROOT = Path(__file__).parents[1]
PAGES = {
    str(file.relative_to(ROOT)): file.read_text("utf-8")
    for file in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
}
WHOLE = "\n".join(PAGES.values())


def test_the_generated_parts_are_the_codes():
    """To mend it: python -m tools.reference"""
    assert sorted(re.findall(r"<!-- generated: (\w+)", WHOLE)) == sorted(reference.PARTS)
    assert [name for name, page in PAGES.items() if reference.regenerated(page) != page] == []


def anchors_in(file):
    tokens = MarkdownIt().parse(file.read_text("utf-8"))
    headings = [tokens[at + 1] for at, each in enumerate(tokens) if each.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", each.content).lower().replace(" ", "-") for each in headings}


def links_in(page):
    inline = [own for each in MarkdownIt().parse(page) for own in each.children or ()]
    links = [each.attrs.get("href") or each.attrs.get("src") for each in inline]
    return [each for each in links if each and not each.startswith("https:")]


def test_every_link_leads_somewhere_and_every_page_is_listed():
    for name, page in PAGES.items():
        for link in links_in(page):
            path, _, anchor = link.partition("#")
            file = (ROOT / name).parent / path if path else ROOT / name
            assert file.is_file(), (name, link)
            assert not anchor or anchor in anchors_in(file), (name, link)
    pages = {name.removeprefix("docs/") for name in PAGES if name.startswith("docs/")}
    assert set(links_in(PAGES["docs/index.md"])) == pages - {"index.md"}
    assert set(re.findall(r"[\w/-]+\.md", (ROOT / "mkdocs.yml").read_text())) == pages


def test_the_files_that_the_manual_and_the_code_name_exist():
    own = PAGES["docs/design.md"] + PAGES["CONTRIBUTING.md"]
    named = re.findall(r"`([\w/]+/(?:\w+\.\w+)?)`", own)
    code = "".join(each.read_text("utf-8") for each in ROOT.glob("accel_pipelines/**/*.py"))
    named += re.findall(r"\bdocs/[\w/-]+\.md", code)
    assert len(named) > 30
    places = ROOT, ROOT / "accel_pipelines"
    assert [name for name in named if not any((each / name).exists() for each in places)] == []


def test_every_command_that_is_shown_is_a_right_call():
    calls = re.findall(r"(?m)^(?:\$ |.* \| )?accel-pipelines (\w.*?)(?: &)?$", WHOLE)
    assert len(calls) > 40
    for call in calls:
        assert make_parser().parse_args(shlex.split(call)).command


def test_every_public_name_is_in_the_manual():
    assert [name for name in accel_pipelines.__all__ if not re.search(rf"\b{name}\b", WHOLE)] == []


def outline(page):
    """Times, sizes and scores vary by machine, and with them units, verdicts and int8's words."""
    varying = r"[-+]?\d[\d,.]*( (seconds|minutes|kB|MB|GB))?|/download_file/[\w-]+"
    lines = [" ".join(re.sub(varying, "N", line).split()) for line in page.splitlines()]
    return [line for line in lines if not re.search("int8|chrF|Left out", line)]


@pytest.mark.full
@pytest.mark.parametrize(
    "name", [name for name, page in PAGES.items() if re.search("```(console|python)", page)]
)
def test_the_snippets_give_the_output_that_is_shown(name):
    """To mend it: python -m tools.snippets PAGE"""
    assert outline(snippets.with_real_output(PAGES[name])) == outline(PAGES[name])
