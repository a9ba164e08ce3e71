"""What an HTML element's attributes say: whether it is translated, its own texts, and its links."""

import re
from collections.abc import Iterator

from accel_pipelines.formats.base.tree import Node

_CODE = frozenset(["code", "kbd", "samp", "tt", "var"])
# Nothing within these is text.
OPAQUE = frozenset(["listing", "math", "pre", "script", "style", "svg", "textarea", "xmp"])
_FOR_PEOPLE = frozenset([
    "abbr", "alt", "aria-description", "aria-label", "aria-placeholder", "aria-roledescription",
    "aria-valuetext", "label", "placeholder", "summary", "title",
])  # fmt: skip
_DESCRIPTIONS = re.compile(
    r"(?:(?:og|twitter|dc)[:.])?(?:description|keywords|title|image:alt)", re.I
)
# An icon font shows its text as a picture.
_KEPT_CLASS = re.compile(r"(?<!\S)(?:notranslate|material-(?:icons|symbols)\S*)(?!\S)")
_LINKS = "background", "data", "href", "poster", "src", "xlink:href"
_IN_STYLE = re.compile(r"""url\(\s*["']?([^"'()]+?)["']?\s*\)|@import\s+["']([^"']+)""")


def is_translated(node: Node, inherited: bool) -> bool:
    if (own := node.attributes.get("translate", "?").lower()) in ("", "yes", "no"):
        return own != "no"
    is_marked = _KEPT_CLASS.search(node.attributes.get("class", ""))
    return inherited and not is_marked and node.name not in _CODE


def attributes_for_people(node: Node) -> list[str]:
    own = node.attributes
    names = own.keys() & _FOR_PEOPLE if node.name not in ("link", "style") else set()
    if node.name == "input" and own.get("type", "").lower() in ("button", "reset", "submit"):
        names |= own.keys() & {"value"}
    if node.name == "meta" and _DESCRIPTIONS.fullmatch(own.get("name") or own.get("property", "")):
        names |= own.keys() & {"content"}
    return sorted(name for name in names if not re.search(r"\{[{%]", own[name]))


def links_of(node: Node) -> Iterator[str]:
    own = node.attributes
    yield from (own[name] for name in _LINKS if name in own)
    yield from (each.split()[0] for each in own.get("srcset", "").split(",") if each.strip())
    yield from links_in_style(node.text if node.name == "style" else own.get("style", ""))


def links_in_style(css: str) -> Iterator[str]:
    return (url or imported for url, imported in _IN_STYLE.findall(css))
