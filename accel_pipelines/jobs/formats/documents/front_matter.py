"""The titles and descriptions in a Markdown file's front matter, in YAML or TOML."""

import json
import re
from contextlib import suppress
from functools import partial

import yaml

from accel_pipelines.jobs.formats.documents.draft import Draft
from accel_pipelines.jobs.formats.documents.inline import Text, has_words
from accel_pipelines.jobs.formats.documents.locales import target_tag
from accel_pipelines.jobs.formats.json_text import on_one_line

_FRONT = re.compile(r"(---|\+\+\+)[ \t]*\r?\n((?:.*\n)*?)(?:\1|\.\.\.)[ \t]*(?:\r?\n|\Z)")
_FOR_PEOPLE = re.compile(
    r"(?:(?:sub|link|short|nav|menu|page|meta|seo|og)[-_]?)?(?:title|description)"
    r"|abstract|excerpt|summary|intro|tagline|caption|sidebar_label",
    re.I,
)
_TOML = re.compile(r"""(?m)^[ \t]*([\w-]+)[ \t]*=[ \t]*("(?:[^"\\\n]|\\.)+"|'[^'\n]+')""")
_FIELD = re.compile(r"(?m)\A(?:\s*#.*\n)*[\w-]+:\s")


def read_front_matter(draft: Draft) -> int:
    """Returns where the body starts."""
    source = re.sub(r"\r(?!\n)", "\n", draft.source)  # Places stay the same.
    if not (front := _FRONT.match(source)):
        return 0
    offset = front.start(2)
    if front[1] == "+++":
        for field in _TOML.finditer(source, offset, front.end(2)):
            with suppress(json.JSONDecodeError):
                value = json.loads(field[2]) if field[2][0] == '"' else field[2][1:-1]
                _field(draft, field[1], value, *field.span(2))
        return front.end()
    try:
        root = yaml.compose(front[2], yaml.SafeLoader)
    except yaml.YAMLError as error:
        if not _FIELD.match(front[2]):
            return 0  # It is a rule, and then a heading.
        place = offset + getattr(getattr(error, "problem_mark", None), "index", 0)
        raise draft.error(
            place, f"is front matter, but no YAML: {getattr(error, 'problem', '')}"
        ) from None
    if not isinstance(root, yaml.MappingNode):
        return 0
    for key, value in root.value:
        start, end = offset + value.start_mark.index, offset + value.end_mark.index
        written = draft.source[start:end].rstrip()
        if (
            isinstance(value, yaml.ScalarNode)
            and written[:1] not in "&!"
            and value.tag.endswith(":str")
        ):
            _field(draft, str(key.value), value.value, start, start + len(written))
    return front.end()


def _field(draft: Draft, key: str, value: str, start: int, end: int) -> None:
    if key in ("lang", "language") and (tag := target_tag(draft.reading)) not in (None, value):
        draft.replace(start, end, on_one_line(tag))
    elif _FOR_PEOPLE.fullmatch(key) and has_words(value):
        draft.replace(start, end, partial(_written, draft.add(Text([value]), start)))
    elif re.fullmatch(r"\S+\.\w{2,4}", value):  # such as a cover's image
        draft.links.append(value)


def _written(text: Text) -> str | None:
    """A JSON string is one in both languages too."""
    return None if (new := text.written(str)) is None else on_one_line(new)
