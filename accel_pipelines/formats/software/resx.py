""".NET's `.resx`, and the `.resw` of Windows' apps."""

import re
from dataclasses import replace
from functools import partial

from accel_pipelines.formats.base.inline import has_words
from accel_pipelines.formats.base.locales import target_tag
from accel_pipelines.formats.base.records import ReadOptions
from accel_pipelines.formats.base.source_document import SourceDocument
from accel_pipelines.formats.base.tree import OTHER, TEXT, Node, code_of, escaped
from accel_pipelines.formats.base.xml_tree import read_xml
from accel_pipelines.formats.software.messages.message import Message
from accel_pipelines.formats.software.messages.string_syntax import StringSyntax
from accel_pipelines.formats.software.messages.strings import Key
from accel_pipelines.languages.codes import same_variety
from accel_pipelines.translate.protect.tags import MARK, WORD

_COMPOSITE = StringSyntax(
    re.compile(r"\{\{|\}\}|\{\w+ *(?:, *-?\d+ *)?(?::[^{}]*)?\}"),
    {"{": "{{", "}": "}}"},
    access_key="&_",
)
_LOCKED = re.compile(r'\{Locked(?:\s*=\s*(".{0,2000}?")[\s,]*)?\}', re.I | re.S)
_LOCKED_FOR = re.compile(r"\{Locked\s*=\s*(!?)([\w\s,-]+)\}", re.I)  # those cultures, or all others
# The properties of a control that are strings, but not for people.
_NO_TEXT = re.compile(
    r".*\.(?:\w*(?:Alignment|Width|Height|Format|FormatString|Key|Member|Url|Uri|Source|Path)"
    r"|Font\w*|Margin|Padding|Visibility|Visible|FlowDirection|Orientation|TextWrapping|Glyph|Icon"
    r"|Foreground|Background|Language|Modifiers|Tag|Mask|Rtf|DefaultExt|FileName|FieldName|CssClass"
    r"|DataPropertyName|ImageLocation|InitialDirectory|HelpKeyword|HelpNamespace|AutomationId)"
)
_OF_A_FORM = re.compile(r">>|\$this\.|\w+Resource\d+\.")  # WinForms' names, and ASP.NET's


def parse(data: bytes, name: str, options: ReadOptions) -> SourceDocument:
    document, root = read_xml(data, name, options)
    if root.name != "root":
        raise ValueError(f"{name} starts with <{root.name}>, and not with the <root> of a .resx.")
    entries = [(node.attributes.get("name", ""), node) for node in root.named("data")]
    # Elsewhere, `Column.Width` is only a message's name.
    has_controls = ".resw" in name.lower() or any(_OF_A_FORM.match(key) for key, _ in entries)
    for key, node in entries:
        is_string = not {"type", "mimetype"} & node.attributes.keys() and not key.startswith(">>")
        value = node.child("value") if node.elements else node
        if not is_string or not value or (has_controls and _is_setting(key, value.text)):
            continue
        if not _is_locked_for(target_tag(options), comment := node.text_of("comment")):
            _string(document, key, value, comment)
    return document


def _is_setting(key: str, value: str) -> bool:
    """A message such as `Settings.Language` shows itself by having its name among its words."""
    words = value.lower().rstrip(":?.… ").split()
    return bool(_NO_TEXT.fullmatch(key)) and key.rpartition(".")[2].lower() not in words


def _is_locked_for(target: str | None, comment: str) -> bool:
    return any(
        any(same_variety(each.strip(), target or "") for each in names.split(",")) != bool(others)
        for others, names in _LOCKED_FOR.findall(comment)
    )


def _string(document: SourceDocument, key: str, value: Node, comment: str) -> None:
    locks, syntax = _LOCKED.findall(comment), _COMPOSITE
    if "" in locks or not has_words(value.text):
        return
    quoted = (each for lock in locks for each in re.split(r'"[\s,]+"', lock[1:-1]) if each)
    if words := sorted((each.replace('\\"', '"') for each in quoted), key=len):
        edge = r"(?:(?<!\w)|(?!\w))"  # anywhere but within a word
        locked = f"{edge}(?:{'|'.join(map(re.escape, reversed(words)))}){edge}"
        syntax = replace(syntax, placeholder=re.compile(f"{locked}|{syntax.placeholder.pattern}"))
    pieces = [
        x.text if x.name == TEXT else code_of(document, x, MARK if x.name == OTHER else WORD)
        for x in value.children
    ]
    source = value.text if len(pieces) == 1 else pieces
    message = Message(source, syntax, document, Key("resx", key), value.start)

    def escape(text: str) -> str:
        return escaped(text).replace("\n", document.newline)

    document.replace(value.inner_start, value.inner_end, partial(message.value, escape))
