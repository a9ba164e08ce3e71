"""An output's name: it promises no other format, and spells `{lang}` as its program does."""

import re
from collections.abc import Callable, Collection
from pathlib import Path

from accel_pipelines.common.wording import Option
from accel_pipelines.errors import warn
from accel_pipelines.formats.base import locales
from accel_pipelines.formats.registry import FORMATS, format_of, suffix_of
from accel_pipelines.languages.codes import LANGUAGE_FIELD, standard_tag

NEWER = {
    ".doc": "DOCX",
    ".odt": "DOCX",
    ".rtf": "DOCX",
    ".ppt": "PPTX",
    ".odp": "PPTX",
    ".xls": "XLSX",
    ".ods": "XLSX",
}
_NAMED_BY_LOCALE = (".arb", ".resx", ".yaml", ".yml")
_BINARY = {"docx", "epub", "parquet", "pptx", "xlsx"}
# The formats that also go by the suffix of a generic one.
_KINDS_OF = {
    "json": {"arb", "ipynb", "jsonl", "messages", "xcstrings"},
    "android": {"html", "qt", "resx", "xliff"},
}


def check_output_name(own: str, source: Path | None, target: Path | None, is_stated: bool) -> None:
    """Lines of text, and a format that `is_stated`, may go under the name of any kind of text."""
    if target is None or (named := format_of(target)) == own:
        return
    suffix = suffix_of(target)
    if source is not None and suffix == suffix_of(source):
        return
    is_binary = named in _BINARY or suffix in (*NEWER, ".pdf")
    is_free = named is None or is_stated or own == "text" or own in _KINDS_OF.get(named, ())
    if is_binary or not is_free:
        remedy = f"End its name in {(FORMATS[own].suffixes or ['.json'])[0]}"
        if source is None and named:
            remedy += f", or if the input is {named}, pass {Option.FORMAT(named)}"
        fault = f"The output keeps the input's format, {own}, but {target} names {suffix[1:]}"
        raise ValueError(f"{fault}. {remedy}.")


_FIELD = re.escape(LANGUAGE_FIELD)
_ANDROID = re.compile(rf"(?:^|/)(?:values|res/[a-z]+)(?:-m[cn]c\d+)*-{_FIELD}(?:-[\w-]+)?(?:/|$)")
_QUALIFIER = re.compile(r"(?:[a-z]{2}|fil)(?:-r[A-Z]{2})?|b(?:\+[A-Za-z\d]+)+")
# Django reads gettext's files from folders such as `zh_Hans`, so an underscore shows an intent.
_POSIX = re.compile(r"[^-+]+")
_WITH_UNDERSCORES = re.compile(r"[a-z]{2,3}(?:_[A-Z][a-z]{3})?(?:_[A-Z]{2}|_\d{3})?")
_CULTURE = re.compile(r"[a-z]{2,3}(?:-[A-Z][a-z]{3})?(?:-[A-Z]{2}|-\d{3})?")
_SYMFONY = re.compile(rf"(?:(?:^|/)translations/.*\.{_FIELD}\.yml|\.{_FIELD}\.yaml)$")
_WITH_HYPHENS = re.compile(rf"(?!zh-(?:CN|TW)){_CULTURE.pattern}")
# Each with the paths that show it, the codes that suit it as they are, and its spelling of others.
_CONVENTIONS: tuple[tuple[re.Pattern[str], re.Pattern[str], Callable[[str], str]], ...] = (
    (_ANDROID, re.compile(rf"(?!he|id|yi)(?:{_QUALIFIER.pattern})"), locales.android_qualifier),
    (re.compile(rf"{_FIELD}\.lproj(?:/|$)"), _WITH_HYPHENS, locales.apple_name),
    (re.compile(r"\.po$|/LC_MESSAGES(?:/|$)"), _POSIX, locales.gettext_name),
    (re.compile(rf"{_FIELD}[^/]*\.arb$"), _WITH_UNDERSCORES, locales.icu_name),
    (_SYMFONY, _WITH_UNDERSCORES, locales.icu_name),
    (re.compile(r"\.res[xw]$"), _CULTURE, locales.with_hyphens),
    (
        re.compile(rf"{_FIELD}[^/]*\.(?:properties|ts)$|(?:^|/)_locales/{_FIELD}(?:/|$)"),
        _WITH_UNDERSCORES,
        locales.with_underscore,
    ),
)


def file_in(folder: Path, key: Path, code: str | None, others: Collection[Path]) -> Path:
    """The output of a folder's file. `others` are all the keys. Where a name has the locale,
    `app_en.arb` becomes `app_de.arb`, unless another would too."""
    if key.suffix == ".pot" and key.with_suffix(".po") not in others:
        return folder / key.with_suffix(".po")
    if key.suffix not in _NAMED_BY_LOCALE or not (code and standard_tag(code)):
        return folder / key
    if key.suffix == ".arb" and (folder / key).exists():
        return folder / key

    def renamed(own: Path) -> Path:
        if own.suffix == ".arb":
            old = next(filter(standard_tag, locales.locales_in(own)), None)
            stem = own.stem.removesuffix(old or "")
            return folder / (own.with_stem(stem + locales.icu_name(code)) if old else own)
        if not (old := locales.locale_in(own)) and own.suffix != ".resx":
            return folder / own
        stem = own.stem.removesuffix(old) if old else f"{own.stem}."
        return path_for(str(folder / own.with_stem(stem + LANGUAGE_FIELD)), code, None)

    names = [renamed(each) for each in others if each.suffix == key.suffix]
    return renamed(key) if names.count(renamed(key)) == 1 else folder / key


def path_for(pattern: str, code: str, source: Path | None) -> Path:
    """An output that exists with the code as it was typed keeps that name."""
    typed, shown = Path(pattern.replace(LANGUAGE_FIELD, code)), Path(pattern).as_posix()
    if source is not None and (source / "LC_MESSAGES").is_dir():
        shown += "/LC_MESSAGES"
    found = next((each for each in _CONVENTIONS if each[0].search(shown)), None)
    if found is None or found[1].fullmatch(code) or standard_tag(code) is None:
        return typed
    spelt = Path(pattern.replace(LANGUAGE_FIELD, found[2](code)))
    if spelt.exists() or not typed.exists():
        return spelt
    if found[0] is _ANDROID and not _QUALIFIER.fullmatch(code):
        warn(f"Android does not read {typed}. Move it to {spelt}.")
    return typed
