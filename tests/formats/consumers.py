"""Each format as a program other than ours reads it: its structure, and its texts."""

import json
import re
import subprocess
from html.parser import HTMLParser
from xml.etree import ElementTree

import docx
import openpyxl
import pptx
import yaml
from markdown_it import MarkdownIt

from tests.formats.archives import members_of


class _Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.structure, self.texts, self._opened = [], [], []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        values = dict(attributes)
        if not (values.keys() == {"charset"} or (tag, *values) == ("a", "id")):
            self.structure.append((tag, values.get("href", ""), values.get("src", "")))
        self.texts += [values[name] for name in ("alt", "title") if name in values]
        self._opened.append(tag)

    def handle_data(self, data):
        is_code = self._opened[-1:] in (["code"], ["script"], ["style"], ["pre"])
        (self.structure.append((data, "", "")) if is_code else self.texts.append(data))

    def handle_endtag(self, tag):
        self._opened.append("")


def _page(text):
    page = _Page(text)
    return sorted(page.structure), page.texts


def _markdown(text):
    _, front, body = text.split("---\n", 2)
    structure, texts = _page(
        MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(body)
    )
    return (list(yaml.safe_load(front)), structure), [yaml.safe_load(front)["title"], *texts]


def _notebook(text):
    book, texts = json.loads(text), []
    for cell in book["cells"]:
        if cell["cell_type"] == "markdown":
            source, maths = "".join(cell["source"]), re.compile(r"\$\$?[^$]+\$\$?")
            structure, own = _page(MarkdownIt("commonmark").render(maths.sub("x", source)))
            cell["source"] = type(cell["source"]), structure, sorted(maths.findall(source))
            texts += own
    return book, texts


def _xml(data, skipped=()):
    root = ElementTree.fromstring(data)
    names = (each.tag.rpartition("}")[2] for each in root.iter())
    return sorted(name for name in names if name not in skipped), list(root.itertext())


def _names_within(element):
    return sorted(each.tag for each in element.iterfind(".//*"))


def _xliff(data):
    """Each target has its source's inline elements. A placeholder moves as a word does."""
    root = ElementTree.fromstring(data)
    for unit in root.iterfind(".//{*}target/.."):
        source, target = (unit.find(f"{{*}}{name}") for name in ("source", "target"))
        if target.text:
            assert _names_within(source) == _names_within(target)
    return [each.text for each in root.iterfind(".//{*}source")], list(root.itertext())


def _json(value):
    if isinstance(value, dict | list):
        parts = {
            k: _json(v) for k, v in (value.items() if isinstance(value, dict) else enumerate(value))
        }
        return {k: own[0] for k, own in parts.items()}, [
            t for own in parts.values() for t in own[1]
        ]
    return (str, [value]) if isinstance(value, str) else (value, [])


def _catalog(file):
    if file.name.startswith("out."):
        subprocess.run(["msgfmt", "-c", "--use-fuzzy", "-o", "/dev/null", file], check=True)
    command = ["msgcat", "--no-wrap", "--to-code=UTF-8", file]
    text = subprocess.run(command, check=True, capture_output=True).stdout.decode()
    return re.findall("(?m)^(?!# Machine translation)(?:msgid|msgctxt|#[.:~ ]).*", text), [text]


def _office(file, open_with):
    open_with(file)
    runs = ["r", "t", "rPr", "b", "i", "lang", "proofErr", "is", "v"]
    runs += ["sz", "color", "rFont", "family", "charset"] if file.suffix == ".xlsx" else []
    found = {n: _xml(data, runs) for n, data in members_of(file).items() if n.endswith(".xml")}
    return {name: own[0] for name, own in found.items()}, [
        t for own in found.values() for t in own[1]
    ]


def consumed(file):
    if opener := {
        ".docx": docx.Document,
        ".pptx": pptx.Presentation,
        ".xlsx": openpyxl.load_workbook,
    }.get(file.suffix):
        return _office(file, opener)
    if file.suffix == ".epub":
        found = [_xml(data) for name, data in members_of(file).items() if name != "mimetype"]
        return [own[0] for own in found], [text for own in found for text in own[1]]
    text = file.read_text()
    match file.suffix:
        case ".md":
            return _markdown(text)
        case ".html":
            return _page(text)
        case ".pot":
            return _catalog(file)
        case ".xlf" | ".xliff":
            return _xliff(text)
        case ".yml":
            [messages] = yaml.safe_load(text).values()
            return _json(messages)
        case ".yaml":
            return _json(yaml.safe_load(text))
        case ".ipynb":
            return _notebook(text)
        case ".xml" | ".ts" | ".resx":
            return _xml(text, ["numerusform", "translatorcomment"])
        case ".json" | ".arb":
            return _json(json.loads(text))
        case ".xcstrings":
            return list(json.loads(text)["strings"]), _json(json.loads(text))[1]
        case ".strings":
            entries = re.findall(r'(?m)^("[^"]*"|\w+)(?: = ("(?:[^"\\]|\\.)*"))?;', text)
            return [key for key, _ in entries], [json.loads(own or key) for key, own in entries]
        case ".properties":
            lines = re.sub(r"\\\n *", "", text).splitlines()
            return [line[:5] for line in lines], lines
    return re.findall(r"(?m)^(?:(?:[^,\n]*,){9}|[^D].*)|\{[^{}]*\}", text), [text]
