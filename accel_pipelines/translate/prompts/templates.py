"""The template that a caller gives as `prompt`."""

from string import Formatter

_FIELDS = ("source_language", "target_language", "text")
_EXAMPLE = "Translate from {source_language} into {target_language}: {text}"


def fields_of(template: str) -> list[str]:
    """Each as it is written between its braces."""
    return [
        name + (f"!{conversion}" if conversion else "") + (f":{form}" if form else "")
        for _, name, form, conversion in Formatter().parse(template)
        if name is not None
    ]


def check_template(template: object) -> None:
    if problem := _problem_of(template):
        raise ValueError(f"prompt {problem}. An example is {_EXAMPLE!r}.")


def _problem_of(template: object) -> str | None:
    if not isinstance(template, str):
        return f"must be a string, not {template!r:.40}"
    try:
        template.encode()
        fields = fields_of(template)
    except UnicodeError:
        return "is not valid Unicode"
    except ValueError:
        return "has a brace without its partner. Write {{ and }} for the signs themselves"
    if unknown := [name for name in fields if name not in _FIELDS]:
        return (
            f"has the unknown field {{{unknown[0]}}}. The fields are {{source_language}}, "
            "{target_language} and {text}, and {{ and }} give the signs themselves"
        )
    return None if fields.count("text") == 1 else "must have {text} exactly once"
