"""The target language, as documents name it."""

import re
from functools import cache
from pathlib import Path, PurePath

from accel_pipelines.common.wording import Option
from accel_pipelines.formats.base.records import ReadOptions
from accel_pipelines.languages.codes import (
    SCRIPT_MODIFIERS,
    has_script,
    is_listed,
    language_of,
    may_be_same_language,
    same_variety,
    standard_tag,
)

_RIGHT_TO_LEFT = ("Adlm", "Arab", "Hebr", "Nkoo", "Rohg", "Syrc", "Thaa")
_NO_REGIONS = ("-XX", "ar-AR")  # in mBART's codes
_ANDROIDS_OWN = {"he": "iw", "id": "in", "yi": "ji"}  # Its older versions know only these.
_MODIFIERS = {script: f"@{name}" for name, script in SCRIPT_MODIFIERS.items()}
_FLUTTER_LOCALE = re.compile(
    r"(?<![^_])(?=([a-z]{2,3}(?:[-_][A-Z][a-z]{3})?(?:[-_](?:[A-Z]{2}|\d{3}))?)$)"
)
_LOCALE = re.compile(r"([a-z]{2,3})(?:[-_][A-Z][a-z]{3})?(?:[-_](?:[A-Z]{2}|\d{3}))?")


def target_tag(options: ReadOptions) -> str | None:
    """Such as `pt-BR`. None if the job does not know it."""
    return _tag_of(options.targets[0] or "")


def _tag_of(code: str) -> str | None:
    tag = standard_tag(code)
    return tag[:-3] if tag and tag.endswith(_NO_REGIONS) else tag


def needed_tag(options: ReadOptions, name: str) -> str:
    if (tag := target_tag(options)) is None:
        raise ValueError(f"{name} must name the target language. Pass its code with {Option.TO}.")
    return tag


@cache  # Each of a document's paragraphs asks.
def in_full(tag: str) -> tuple[str, str, str]:
    """Its language, script and region, with the usual ones for what it leaves open."""
    from langcodes import Language

    full = Language.get(tag).maximize()
    return str(full.language), str(full.script), str(full.territory)


def is_right_to_left(tag: str) -> bool:
    return in_full(tag)[1] in _RIGHT_TO_LEFT


def _subtags(code: str) -> tuple[str, str, str]:
    """Its language, script and region. A script that only the region implies is left out."""
    language, *others = (_tag_of(code) or code).split("-")
    script = next((each for each in others if len(each) == 4 and has_script(code)), "")
    return language, script, next((each for each in others if len(each) < 4), "")


def icu_name(code: str) -> str:
    """As Flutter has it: `pt_BR`, `zh_TW` or `zh_Hant`."""
    return "_".join(filter(None, _subtags(code)))


def with_hyphens(code: str) -> str:
    """As .NET and Rails have it: `pt-BR`, `zh-TW` or `zh-Hant`."""
    return "-".join(filter(None, _subtags(code)))


def with_underscore(code: str) -> str:
    """As Qt and Java have it: `pt_BR`, and `zh_TW` for Chinese's script."""
    tag = _tag_of(code) or code
    return f"zh_{in_full(tag)[2]}" if language_of(tag) == "zh" else tag.replace("-", "_")


def gettext_name(code: str) -> str:
    """Such as `pt_BR`, `zh_TW` and `sr@latin`."""
    language, script, region = _subtags(code)
    if script not in _MODIFIERS:
        return with_underscore(code)
    return "_".join(filter(None, [language, region])) + _MODIFIERS[script]


def apple_name(code: str) -> str:
    """Such as `pt-BR`, and `zh-Hant` for Taiwan."""
    tag = _tag_of(code) or code
    if language_of(tag) != "zh":
        return tag
    return "zh-HK" if tag.endswith("-HK") else "{}-{}".format(*in_full(tag))


def android_qualifier(code: str) -> str:
    """Such as `pt-rBR`, and `b+sr+Latn` for what that form cannot say."""
    language, script, region = _subtags(code)
    language = _ANDROIDS_OWN.get(language, language)
    if script or region.isdigit():
        return "+".join(filter(None, ["b", language, script, region]))
    return f"{language}-r{region}" if region else language


def locale_in(file: PurePath) -> str | None:
    """That before its suffix, as in `en.yml` and `Resources.pt-BR.resx`."""
    found = _LOCALE.fullmatch(file.name.removesuffix(".gz").rpartition(".")[0].rpartition(".")[2])
    return found[0] if found and _names_locales(found[1]) else None


def _names_locales(language: str) -> bool:
    """Most codes of three letters are likelier to be words, as `app` is."""
    return is_listed(language) or language in ("fil", "gsw")


def rails_locale(options: ReadOptions, name: str) -> str:
    """As the output's name spells it, if that does."""
    tag, named = needed_tag(options, name), options.output and locale_in(options.output)
    return named if named and same_variety(named, tag) else with_hyphens(options.targets[0] or tag)


def locales_in(arb: Path) -> list[str]:
    """The ends of its name that look like one, the longest first."""
    return _FLUTTER_LOCALE.findall(arb.stem)


def arb_locale(options: ReadOptions) -> str | None:
    """Flutter refuses a `@@locale` that is not spelt as the end of its file's name is."""
    if (tag := target_tag(options)) is None:
        return None
    named = locales_in(options.output) if options.output else []
    fitting = (each.replace("-", "_") for each in named if may_be_same_language(each, tag))
    return next(fitting, icu_name(options.targets[0] or tag))


def check_arb_name(options: ReadOptions, source: str) -> None:
    """Flutter takes the locale from the name. An output that has the wrong one already is still
    brought up to date."""
    output, tag = options.output, target_tag(options)
    if output is None or tag is None or options.is_output:
        return
    named = next((each for each in locales_in(output) if _names_locales(language_of(each))), None)
    if named is None or same_variety(named, tag):
        return
    if named == language_of(named) and may_be_same_language(named, tag):
        return
    better = output.stem.removesuffix(named) + icu_name(options.targets[0] or tag) + output.suffix
    fault = f"Flutter takes {output} for {named}, by its name, but the target is {tag}."
    if output.is_file():
        declared = re.search(rb'"@@locale"\s*:\s*"([\w-]+)"', output.read_bytes())
        if (
            same_variety(declared[1].decode(), tag)
            if declared
            else Path(source).name == output.name
        ):
            options.warn(f"{fault} Rename it to {better}.")
            return
    raise ValueError(f"{fault} Name the output {better}.")


def declared_tag(declared: str | None) -> str | None:
    """Of the language that a catalog names, as in `sr@latin`. None if that is no language."""
    return standard_tag(declared or "") or standard_tag((declared or "").partition("@")[0])


def is_for_target(declared: str | None, tag: str, has_translations: bool, name: str) -> bool:
    """Whether a file with both languages names ours already. It must not hold another."""
    if (code := declared_tag(declared)) is None:
        return False
    if has_translations and not same_variety(code, tag):
        raise ValueError(
            f"{name} has translations into {declared}, and not into {tag}. Translate its template, "
            "or a copy without them."
        )
    return same_variety(code, tag)
