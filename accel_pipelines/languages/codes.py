"""Matches a language or a locale, such as `de` or `zh-TW`, to a model's own code for it."""

import re
from collections.abc import Collection
from functools import lru_cache
from typing import NamedTuple

# Members that models have in a macrolanguage's place, beyond those that CLDR prefers.
_MACROLANGUAGES = {"fuv": "ff", "nb": "no", "pbt": "ps", "quy": "qu"}
_LESSER_MEMBERS = {"azb": "az", "ckb": "ku", "nn": "no"}
_SAME_SCRIPTS = {"Hang": "Kore"}
_NAMES = """
ar:Arabic cs:Czech da:Danish de:German el:Greek en:English es:Spanish fi:Finnish fr:French hi:Hindi
it:Italian ja:Japanese ko:Korean nl:Dutch pl:Polish pt:Portuguese ro:Romanian ru:Russian sv:Swedish
tr:Turkish uk:Ukrainian zh:Chinese
""".lower().split()
COMMON = [name[:2] for name in _NAMES]
# OPUS-MT's and M2M100's own codes, and the English names.
_OTHER_SPELLINGS = {"jap": "ja", "ns": "nso", "pob": "pt-BR"} | {n[3:]: n[:2] for n in _NAMES}
# The scripts that gettext names after an `@`.
SCRIPT_MODIFIERS = {"arabic": "Arab", "cyrillic": "Cyrl", "devanagari": "Deva", "latin": "Latn"}
_POSIX_LOCALE = re.compile(r"([A-Za-z]{2,3})(_[A-Za-z]{2})?(?:\.[\w-]+)?(?:@(\w+))?")
_ANDROID_REGION = re.compile(r"(?<=_)r(?=[A-Z]{2}$)")


class _Locale(NamedTuple):
    language: str  # the macrolanguage, for the member that stands for it
    member: str
    script: str | None  # as written, or as a region implies it
    usual_script: str | None
    region: str | None
    usual_region: str | None
    is_alias: bool  # as the withdrawn `mol` is of `ron`

    @property
    def subtag(self) -> str:
        """The member, if it has two letters of its own."""
        return self.member if len(self.member) == 2 else self.language


def _bare(code: str) -> str:
    """Without the marks of tokens such as `__de__`, `>>deu<<` and `<2de>`, of Android's `zh-rTW`
    and `b+sr+Latn`, and of gettext's `sr_RS.UTF-8@latin`."""
    code = code.removeprefix("<2").strip("_<>").replace("-", "_")
    if code.startswith("b+"):
        return code[2:].replace("+", "_")
    if posix := _POSIX_LOCALE.fullmatch(code):
        modifier = posix[3] or ""
        script = SCRIPT_MODIFIERS.get(modifier.lower(), modifier.title())
        return posix[1] + f"_{script}" * (script in SCRIPT_MODIFIERS.values()) + (posix[2] or "")
    return _ANDROID_REGION.sub("", code)


@lru_cache(4096)
def _parsed(code: str) -> _Locale | None:
    from langcodes import Language  # A model's own codes spare the start its tables.

    spelling = _OTHER_SPELLINGS.get(_bare(code).lower(), _bare(code))
    try:
        tag = Language.get(spelling)
    except ValueError:
        return None
    if tag.language is None or not Language.make(tag.language).is_valid():
        return None
    language = str(tag.prefer_macrolanguage().language)
    usual, likely = Language.make(language).maximize(), tag.maximize().script
    script = likely if tag.script or (tag.territory and likely != usual.script) else None
    return _Locale(
        "tl" if language == "fil" else _MACROLANGUAGES.get(language, language),
        tag.language,
        _SAME_SCRIPTS.get(script or "", script),
        usual.script,
        tag.territory,
        usual.territory,
        language_of(spelling) not in (tag.language, len(tag.language) == 2 and tag.to_alpha3()),
    )


def standard_tag(code: str) -> str | None:
    """With the script, if it is not the usual one, and the region. None for no language."""
    if (locale := _parsed(code)) is None:
        return None
    is_telling = locale.script != locale.usual_script or locale.language == "zh"
    script = locale.script if is_telling else None
    return "-".join(filter(None, [locale.subtag, script, locale.region]))


def has_script(code: str) -> bool:
    """Whether it names one itself, as `zh-Hant` does and `zh-TW` does not."""
    return any(len(subtag) == 4 for subtag in _bare(code).split("_")[1:])


def language_of(code: str) -> str:
    """The code without its region or script."""
    return _bare(code).lower().split("_")[0]


def short_code(code: str) -> str:
    """The language's two letters, if it has them."""
    language = language_of(code)
    if len(language) == 2 or (locale := _parsed(language)) is None:
        return language
    short = _LESSER_MEMBERS.get(language, locale.subtag)
    return short if len(short) == 2 else language


def base_language(code: str) -> str:
    """One code for all the ways to write a language and its locales."""
    return locale.language if (locale := _parsed(code)) else language_of(code)


def written_form(code: str) -> str:
    """The base language, with its script if that is not the usual one, as in `zh-Hant`."""
    if (locale := _parsed(code)) is None or locale.script in (None, locale.usual_script):
        return base_language(code)
    return f"{locale.language}-{locale.script}"


def may_be_same_language(one: str | None, other: str | None) -> bool:
    """One that is not known matches any."""
    return not one or not other or base_language(one) == base_language(other)


@lru_cache(4096)
def same_variety(one: str, other: str) -> bool:
    """Whether text in one serves for the other: `pt` does for `pt-BR`, and `pt-PT` does not."""
    first, second = _parsed(one), _parsed(other)
    if first is None or second is None:
        return _bare(one).lower() == _bare(other).lower()
    scripts = {each.script or each.usual_script for each in (first, second)}
    regions = {first.region, second.region} - {None}
    return first.language == second.language and len(scripts) == 1 and len(regions) < 2


def stands_for(word: str, short: str | None) -> bool:
    """Whether it is a code of the language, or the English name of a common one."""
    return short_code(word) == short


def names_one_language(code: str) -> bool:
    """False for a group, such as `ROMANCE` or `mul`, and for a language without two letters."""
    return bool(re.fullmatch("[a-z]{2,3}", code)) and len(short_code(code)) == 2


def is_listed(code: str) -> bool:
    """Whether it is a language's current two letters."""
    return len(code) == 2 and (locale := _parsed(code)) is not None and code in locale[:2]


def _distance(wanted: _Locale, offered: _Locale | None) -> tuple[bool, ...] | None:
    """None for another language or script. What `wanted` leaves open is the usual form."""
    if offered is None:
        return None
    if wanted.language != offered.language and wanted.member != _LESSER_MEMBERS.get(offered.member):
        return None
    script, own_script = (
        wanted.script or wanted.usual_script,
        offered.script or offered.usual_script,
    )
    if wanted.script and own_script != script:
        return None
    return (
        offered.language != wanted.language,
        own_script != script,
        offered.region != wanted.region,
        offered.region is not None,
        offered.region != wanted.usual_region,
        offered.script is None,  # Beside `cmn_Hans`, a plain `cmn` is in either script.
        offered.member != wanted.member,
        offered.is_alias,
    )


def fitting(code: str, choices: Collection[str]) -> list[str]:
    """The choices that fit best: the very spelling, or else the nearest forms of the language."""
    for spelling in _bare, lambda each: _bare(each).lower():
        if exact := [choice for choice in choices if spelling(choice) == spelling(code)]:
            return exact
    if (wanted := _parsed(code)) is None:
        return [choice for choice in choices if language_of(choice) == _bare(code).lower()]
    distances = {each: found for each in choices if (found := _distance(wanted, _parsed(each)))}
    return [choice for choice in distances if distances[choice] == min(distances.values())]


def resolve_code(code: object, choices: Collection[str], keyword: str) -> str:
    """The model's own code, or an error that lists the choices."""
    fits = fitting(code, choices) if isinstance(code, str) else []
    if len(fits) == 1:
        return fits[0]
    if fits:
        raise ValueError(f"{keyword}={code!r} is ambiguous. Choose from: {', '.join(fits)}.")
    problem = f"needs {keyword}" if code is None else f"has no {keyword}={code!r}"
    raise ValueError(f"This model {problem}. Choose from: {', '.join(sorted(choices))}.")


def plain_codes(choices: Collection[str]) -> list[str]:
    """A model's own codes, each in the shortest usual form that still chooses it."""

    def plain(code: str) -> str | None:
        forms = filter(None, [short_code(code), standard_tag(code)])
        return next((each for each in forms if fitting(each, choices) == [code]), None)

    return [plain(code) or _bare(code) for code in choices if _parsed(code)]


LANGUAGE_FIELD = "{lang}"  # in a file's name, for each target
