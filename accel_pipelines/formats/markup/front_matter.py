"""The titles and descriptions in a Markdown file's front matter, in YAML or TOML."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

import yaml

from accel_pipelines.formats.base.inline import Text, has_words
from accel_pipelines.formats.base.json_text import on_one_line
from accel_pipelines.formats.base.lines import with_whole_characters
from accel_pipelines.formats.base.locales import target_tag
from accel_pipelines.formats.base.source_document import SourceDocument

_FRONT = re.compile(r"(---|\+\+\+)[ \t]*\r?\n((?:.*\n)*?)(?:\1|\.\.\.)[ \t]*(?:\r?\n|\Z)")
_FOR_PEOPLE = re.compile(
    r"(?:(?:sub|link|short|nav|menu|page|meta|seo|og)[-_]?)?(?:title|description)"
    r"|abstract|excerpt|summary|intro|tagline|caption|sidebar_label",
    re.I,
)
_LANGUAGE_KEYS = "lang", "language"
_PARTS = "features", "hero", "next", "prev", "sidebar"  # as VitePress and Starlight have them
_SHOWN_IN_PARTS = "alt", "details", "label", "linkText", "text"
_TOML = re.compile(r"""(?m)^[ \t]*([\w-]+)[ \t]*=[ \t]*("(?:[^"\\\n]|\\.)+"|'[^'\n]+')""")
_FIELD = re.compile(r"(?m)\A(?:\s*#.*\n)*[\w-]+:\s")


def read_front_matter(document: SourceDocument, is_nested: bool) -> int:
    """Returns where the body starts. `is_nested` takes in the texts of a page's parts."""
    source = re.sub(r"\r(?!\n)", "\n", document.source)  # Places stay the same.
    if not (front := _FRONT.match(source)):
        return 0
    offset = front.start(2)
    if front[1] == "+++":
        for field in _TOML.finditer(source, offset, front.end(2)):
            with suppress(json.JSONDecodeError):
                value = json.loads(field[2]) if field[2][0] == '"' else field[2][1:-1]
                _field(document, field[1], value, *field.span(2))
        return front.end()
    try:
        root = yaml.compose(front[2], yaml.SafeLoader)
    except yaml.YAMLError as error:
        if not _FIELD.match(front[2]):
            return 0  # It is a rule, and then a heading.
        place = offset + getattr(getattr(error, "problem_mark", None), "index", 0)
        raise document.error(
            place, f"is front matter, but no YAML: {getattr(error, 'problem', '')}"
        ) from None
    if not isinstance(root, yaml.MappingNode):
        return 0
    for key, value in _fields(root, is_nested):
        start, end = offset + value.start_mark.index, offset + value.end_mark.index
        written = document.source[start:end].rstrip()
        if written[:1] not in "&!" and value.tag.endswith(":str"):
            _field(document, key, value.value, start, start + len(written))
    return front.end()


def _fields(root: yaml.MappingNode, is_nested: bool) -> Iterator[tuple[str, yaml.ScalarNode]]:
    seen: set[int] = set()  # An alias gives its node again, perhaps within itself.

    def within(key: str, node: yaml.Node) -> Iterator[tuple[str, yaml.ScalarNode]]:
        if id(node) in seen:
            return
        seen.add(id(node))
        if isinstance(node, yaml.MappingNode):
            for name, value in node.value:
                yield from within(str(name.value), value)
        elif isinstance(node, yaml.SequenceNode):
            for item in node.value:
                yield from within("", item)
        elif isinstance(node, yaml.ScalarNode) and key not in _LANGUAGE_KEYS:
            yield "title" if key in _SHOWN_IN_PARTS else key, node

    for key, value in root.value:
        if isinstance(value, yaml.ScalarNode):
            yield str(key.value), value
        elif is_nested and str(key.value) in _PARTS:
            yield from within("", value)


def _field(document: SourceDocument, key: str, value: str, start: int, end: int) -> None:
    if key in _LANGUAGE_KEYS and (tag := target_tag(document.options)) not in (None, value):
        document.replace(start, end, on_one_line(tag))
    elif _FOR_PEOPLE.fullmatch(key) and has_words(value):
        text = document.add(Text([with_whole_characters(value)]), start)
        document.replace(start, end, partial(_written, text))
    elif re.fullmatch(r"\S+\.\w{2,4}", value):  # such as a cover's image
        document.links.append(value)


def _written(text: Text) -> str | None:
    """A JSON string is one in both languages too."""
    return None if (new := text.written(str)) is None else on_one_line(new)
