"""The target language, as documents name it."""

from functools import cache

from accel_pipelines.jobs.formats.records import Reading
from accel_pipelines.languages.codes import same_variety, standard_tag

_RIGHT_TO_LEFT = ("Adlm", "Arab", "Hebr", "Nkoo", "Rohg", "Syrc", "Thaa")
_NO_REGIONS = ("-XX", "ar-AR")  # in mBART's codes


def target_tag(reading: Reading) -> str | None:
    """Such as `pt-BR`. None if the job does not know it."""
    tag = standard_tag(reading.targets[0] or "")
    return tag[:-3] if tag and tag.endswith(_NO_REGIONS) else tag


def needed_tag(reading: Reading, name: str) -> str:
    if (tag := target_tag(reading)) is None:
        raise ValueError(f"{name} must name the target language. Pass its code with --to.")
    return tag


@cache  # Each of a document's paragraphs asks.
def in_full(tag: str) -> tuple[str, str, str]:
    """Its language, script and region, with the usual ones for what it leaves open."""
    from langcodes import Language

    full = Language.get(tag).maximize()
    return str(full.language), str(full.script), str(full.territory)


def is_right_to_left(tag: str) -> bool:
    return in_full(tag)[1] in _RIGHT_TO_LEFT


def with_underscore(tag: str) -> str:
    """As gettext and Qt have it: `pt_BR`, and `zh_TW` for Chinese's script."""
    return f"zh_{in_full(tag)[2]}" if tag.partition("-")[0] == "zh" else tag.replace("-", "_")


def declared_tag(declared: str | None) -> str | None:
    """Of the language that a catalog names, as in `sr@latin`. None if that is no language."""
    return standard_tag((declared or "").replace("@latin", "-Latn").partition("@")[0])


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
