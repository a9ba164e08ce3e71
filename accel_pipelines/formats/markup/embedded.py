"""Templates, server-side code and maths, which stand in HTML and Markdown as if they were text."""

import re

from accel_pipelines.formats.base.inline import InlineCode, literal
from accel_pipelines.translate.protect.tags import BREAK, WORD

TEMPLATE = re.compile(r"\{\{[^{}]{1,500}\}\}\}?|\{%[^{}]{1,500}%\}|\{#[^{}]{1,500}#\}")
SERVER_SIDE = re.compile(r"(?s:<\?(?:php|=)(?:(?!<\?|\?>).)*\?>|<%(?:(?!<%|%>).)*%>)")
# In Markdown, `\(` is an escape too.
MATHS = (
    r"\$\$[^$]{1,2000}\$\$|\\\((?=[^()]{0,200}[\^_=+]|[^()]{0,200}\\[a-z]|\w\\\))"
    r"(?s:(?!\\[()]).){1,1000}\\\)|\\\[(?=[^\[\]]{0,200}[\^=+])(?s:(?!\\[\[\]]).){1,2000}\\\]"
)
EMBEDDED = re.compile(f"{TEMPLATE.pattern}|{SERVER_SIDE.pattern}|{MATHS}")


def embedded_code(written: str) -> InlineCode:
    """A statement keeps its place, and a value is a word."""
    is_statement = re.match(r"\{%|<%[^=]|<\?php(?!\s+echo)", written)
    return literal(BREAK if is_statement else WORD, written)


def without_server_code(html: str) -> str:
    """With a template of the same length in its place, since it may hold `>`."""
    return SERVER_SIDE.sub(lambda code: "{{" + "-" * (len(code[0]) - 4) + "}}", html)
