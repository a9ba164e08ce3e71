"""Languages' names for a prompt, from Babel's copy of CLDR."""

from functools import cache
from typing import Any

from accel_pipelines.languages.codes import COMMON, standard_tag

# Where CLDR has another name than the one that models have learnt.
_USUAL_NAMES = {
    "en": {"bn": "Bengali"},
    "zh": {"id": "印尼语", "tl": "菲律宾语", "zh-Hant": "繁体中文"},
}


@cache
def _names_in(language: str) -> Any:
    from babel import Locale  # Only a model with a prompt needs it.

    return Locale(language)


def tag_of(code: object, keyword: str) -> str:
    """A code, a locale or an English name as a tag such as `pt-BR`, whose language has a name."""
    if isinstance(code, str):
        names = _names_in("en").languages
        named = [tag for tag, name in names.items() if name.lower() == code.lower()]
        for spelling in [*named, code] if len(code) > 3 else [code, *named]:
            if (tag := standard_tag(spelling)) and tag.split("-")[0] in names:
                return tag
        for tag, name in _USUAL_NAMES["en"].items():
            if name.lower() == code.lower():
                return tag
    raise ValueError(
        f"{keyword}={code!r} is no known language. Pass a code such as de or pt-BR, or write the "
        "language's name into a prompt of your own."
    )


@cache
def _codes_by_name() -> dict[str, str]:
    names = (_names_in(language).languages for language in COMMON)
    return {own[code].casefold(): code for own in names for code in COMMON if code in own}


def code_named(name: str) -> str | None:
    """Of a common language, by its name in any of those."""
    return _codes_by_name().get(name.casefold())


def name_of(tag: str, in_language: str = "en") -> str:
    """Such as "German", "Portuguese (Brazil)" or "Chinese (Traditional)"."""
    usual, names = _USUAL_NAMES[in_language], _names_in(in_language)
    if tag in usual:
        return usual[tag]
    language, *parts = tag.split("-")
    name = usual.get(language) or names.languages[language]
    details = [names.scripts.get(part) or names.territories.get(part, part) for part in parts]
    return f"{name} ({', '.join(details)})" if details else str(name)
