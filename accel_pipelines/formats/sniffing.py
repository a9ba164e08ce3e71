"""Tells formats apart, and prose from the files that programs read, where names are alike."""

import io
import re
from contextlib import suppress
from itertools import islice
from pathlib import Path

from accel_pipelines.formats.base.lines import Lines
from accel_pipelines.formats.base.locales import locale_in
from accel_pipelines.formats.registry import format_of, open_file, suffix_of
from accel_pipelines.languages.codes import is_listed

_LINES, _CHARACTERS = 50, 300
_SIGNATURE = re.compile(r"<\?(?:xml|php)|<!DOCTYPE|<TS\b|#!\s?/|%!|%PDF|\{\\rtf", re.IGNORECASE)
# Languages' codes that are also the suffixes of programs, their data or their builds.
_SHARED_SUFFIX = re.compile(
    r"\.(?:am|as|br|bs|ch|cr|cs|cu|el|es|gd|gl|gn|gv|hy|ii|io|ko|ks|kv|la|lo|mk|ml|ms|nb|pl|ps|pt"
    r"|rm|ru|sc|sl|so|ss|st|sv|tk|ts|tt|vo)"
)
_CODE = re.compile(
    r"^(?://|/\*|\(\*|;;|\((?:def|setq|require|provide)|[\w.$@\[\]]+ *[:+?]?=|[\w.]+\(.*\)$)"
    r"|^(?:import|export|using|use|let|const|var|my|module|include|require)"
    r" (?:\S+;$|['\"(]|.*[={]|.* from ['\"])"
    r"|^\}|(?:\{|[)\]'\"\d];)$|\$\(|=>|\0"
)
_BUILD_FILE = re.compile(
    r"(?:gnu)?makefile|(?:docker|container|jenkins|gem|rake|proc|pip|vagrant)file"
    r"|cmake(?:lists|cache)\.txt|(?:conanfile|robots|(?:app-)?ads|merges|entry_points|top_level)\.txt"
    r"|(?:md5|sha\d+|check)sums?(?:\.txt)?|~\$.*"
    r"|(?:gradle|application|bootstrap|log4j|logging|local|build|config|pom|sonar-project|project"
    r"|keystore|system|version|maven)(?:2|-[\w-]+)?\.properties"
)
_ROOT = re.compile(r"<(TS|xliff)[\s>]")
_PACKAGE_FOLDER = re.compile(r".*\.(?:egg|dist)-info|node_modules|site-packages|CMakeFiles")
_MESSAGES_FOLDER = re.compile(r"(?i)_?(?:locales?|translations?|i18n|l10n|lang(?:uage)?s?)")
_SYMFONY_DOMAIN = re.compile(r"(?:messages|validators|.*\+intl-icu)\.")
_REQUIREMENT = re.compile(
    r"(?:--?[a-z].*|\S*[/\\]\S*|[A-Za-z][\w.-]*(?:\[.*\])? *(?:(?P<version>[<>=!~]=|[<>] *\d).*"
    r"|[;@=].*)?)(?: +#.*)?",
    re.ASCII,
)


def format_in(file: Path, has_columns: bool, data: bytes | None = None) -> str | None:
    """By its suffix, and by its start where several formats share that. `data` is its content, if
    that is in memory."""
    if (name := format_of(file)) not in ("json", "android", "qt") or (
        data is None and not file.is_file()
    ):
        return None if name == "qt" else name
    lines = _first_lines(file, data)
    if name == "json":
        is_rows = len(lines) > 1 and lines[1].startswith("{") and lines[0] != "{"
        is_object = not lines or lines[0].startswith("{")
        return "messages" if is_object and not (is_rows or has_columns) else name
    if lines and lines[0].startswith("<") and (root := _ROOT.search(" ".join(lines))):
        return "qt" if root[1] == "TS" else "xliff"
    return None if name == "qt" else name


def is_corpus(file: Path) -> bool:
    """As in `train.en`, or with no suffix at all. `app.ts` is seldom in Tsonga, though."""
    suffix = suffix_of(file)
    if (suffix and not is_listed(suffix[1:])) or _BUILD_FILE.fullmatch(file.name.lower()):
        return False
    lines = _first_lines(file)
    if lines and _SIGNATURE.match(lines[0]):
        return False
    code = sum(bool(_CODE.search(line)) for line in lines)
    return not (_SHARED_SUFFIX.fullmatch(suffix) and 3 * code >= len(lines) > 0)


def is_for_programs(file: Path, key: Path) -> bool:
    """Of a folder's file in a known format. `key` is its path within the folder."""
    in_package = any(map(_PACKAGE_FOLDER.fullmatch, key.parent.parts))
    if in_package or _BUILD_FILE.fullmatch(file.name.lower()):
        return True
    if file.suffix == ".resx" and locale_in(file):  # It is a translation of the one beside it.
        return file.with_suffix("").with_suffix(".resx").is_file()
    if format_of(file) == "yaml":
        return not _has_messages(file)
    if format_of(file) != "text":
        return False
    lines = _first_lines(file)
    entries = [line for line in lines if not line.startswith("#")]
    packages = list(filter(None, map(_REQUIREMENT.fullmatch, entries)))
    if re.search("requirements|constraints", key.as_posix(), re.IGNORECASE):
        return bool(lines) and 3 * len(packages) >= 2 * len(entries)
    return len(packages) == len(entries) and any(each["version"] for each in packages)


def _has_messages(file: Path) -> bool:
    """Most YAML is configuration, and `mkdocs.de.yml` too, so a locale is not sign enough."""
    first = next((line for line in _first_lines(file) if line[0] not in "#%-"), "")
    top = re.fullmatch(r"""["':]?([\w-]+)["']?:\s*(?:#.*)?""", first)
    key, named = top and locale_in(Path(f"{top[1]}.yml")), locale_in(file)
    folders = file.absolute().parent.parts[-3:]
    if any(map(_MESSAGES_FOLDER.fullmatch, folders)):
        return bool(key or named or locale_in(Path(f"{folders[-1]}.yml")))
    return bool(named and (named == key or _SYMFONY_DOMAIN.match(file.name)))


def _first_lines(file: Path, data: bytes | None = None) -> list[str]:
    """Those with text. What is wrong with a file is told when the job reads it."""
    texts: list[str] = []
    with (
        suppress(OSError, ValueError),
        open_file(file) if data is None else io.BytesIO(data) as stream,
    ):
        for line in islice(Lines(stream, file.name, "utf-8", lone_returns=True), _LINES):
            texts.append(line.text.strip()[:_CHARACTERS])
    return list(filter(None, texts))
